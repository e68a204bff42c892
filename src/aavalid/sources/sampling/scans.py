"""The SQL of the three scans that sample one statement's rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from aavalid.sources.query.layout import EVENTS, SIGN, Part, Sign
from aavalid.sources.query.per_unit_sql import per_unit_sql
from aavalid.sources.query.unit_query import UnitQuery
from aavalid.sources.query.value_sql import LOTS, ValueSql, flag, named
from aavalid.sources.sampling.expressions import double
from aavalid.sources.sampling.sampled_data import Level
from aavalid.sources.sampling.strides import TIER_SHIFT, TIER_WIDTH, Strides
from aavalid.sources.sampling.unit_sql import IS_LAST, UnitSql

_PILOT_ROWS = 20_000
_MOST_ARGUMENTS = 100  # Trino's limit for a function is 127.


class ScoreHistogram(NamedTuple):
    """One score, counted over all the IDs or in each level of a segment."""

    score: str
    """NULL for a unit that is not in the metric's data."""
    is_kept: str
    segment: Part | None


class Cell(NamedTuple):
    """A row of the census. After those of the histograms comes one that counts and checks all the IDs."""

    histogram: int
    level: Level
    tier: float | None
    ids: int
    kept_ids: int
    distinct_ids: int
    sign: int | None


class Scans:
    """The statement's columns begin with the `shared` parts, keys included, so that one census can serve several."""

    def __init__(self, values: ValueSql, query: UnitQuery, segments: Iterable[Part], shared: Iterable[Part]) -> None:
        self._values, self._layout, self.segments = values, values.layout, list(segments)
        parts = list(dict.fromkeys([*shared, *query.parts]))
        self.units, self._has_steps = UnitSql(values, parts), bool(query.step_parts)
        self.sent = replace(query, reads_ids=self._has_steps)
        """The parts that the last scan sends. Where steps need a key, it is a row number and not the ID."""
        self._rows = f"({per_unit_sql(values, parts)}) AS r"
        self._id, self._levels = self.units.column(self._layout.id_part), list(map(self.units.level, self.segments))
        self._unit = ", ".join(map(self.units.column, self._layout.key_parts))
        if self._layout.has_events:
            events = self.units.column(EVENTS)
            is_last = flag(f"{events} = MAX({events}) OVER (PARTITION BY {self._unit})") if self._has_steps else "1"
            self._rows = f"(SELECT r.*, {is_last} AS {IS_LAST} FROM {self._rows}) AS r"

    def pilot(self, columns: Iterable[str]) -> str:
        """The columns, and then each segment's level."""
        rows = self._rows + (f" WHERE r.{IS_LAST} = 1" if self._has_steps else "")
        selected = named([*columns, *self._levels], "p")
        return f"SELECT {selected} FROM {rows} ORDER BY {self._values.lot(self._id)}, {self._unit} LIMIT {_PILOT_ROWS}"

    def census(self, histograms: Sequence[ScoreHistogram]) -> str:
        """The fields of Cell. Each unit's row is repeated for each histogram, and once more for the IDs."""
        scores, has_events = list(dict.fromkeys(each.score for each in histograms)), self._layout.has_events
        checked = self.units.column(SIGN) if has_events else self.units.present_id()
        columns, grouping = [*scores, *self._levels, checked], ""
        names = dict(zip(columns, (f"u.aavalid_u{place}" for place in range(len(columns))), strict=True))
        if self._has_steps:  # A unit's score is its greatest at any step.
            columns, grouping = [f"MAX({sql})" for sql in columns], f" GROUP BY {self._unit}"
        score = _chosen([*(names[each.score] for each in histograms), "NULL"])
        levels = [names[self.units.level(each.segment)] if each.segment else "NULL" for each in histograms]
        level = _chosen([*levels, "NULL"]) if any(each.segment for each in histograms) else "''"
        numbers = " UNION ALL ".join(f"SELECT {place} AS aavalid_k" for place in range(len(histograms) + 1))
        tier = f"CEIL(LN(aavalid_score) / {double(TIER_WIDTH)} + {double(TIER_SHIFT)})"
        distinct, sign = (
            ("COUNT(*)", "MAX(aavalid_checked)")
            if has_events
            else ("COUNT(DISTINCT aavalid_checked)", f"{Sign.SOUND_EVENT:d}")
        )
        return f"""
            SELECT aavalid_k, aavalid_level, aavalid_tier, COUNT(*) AS aavalid_ids,
                COUNT(aavalid_score) AS aavalid_kept, {distinct} AS aavalid_distinct, {sign} AS aavalid_sign
            FROM (
                SELECT c.*, CASE WHEN aavalid_score > 0 THEN {tier} END AS aavalid_tier FROM (
                    SELECT k.aavalid_k, {level} AS aavalid_level, {score} AS aavalid_score,
                        CASE WHEN k.aavalid_k = {len(histograms)} THEN {names[checked]} END AS aavalid_checked
                    FROM (SELECT {named(columns, "u")} FROM {self._rows}{grouping}) AS u CROSS JOIN ({numbers}) AS k
                ) AS c
            ) AS t GROUP BY aavalid_k, aavalid_level, aavalid_tier"""

    def sample(self, metrics: Sequence[Mapping[ScoreHistogram, Mapping[Level, Strides]]], largest: int) -> str:
        """The parts that are sent, each segment's level, and each metric's weight, which is 0 outside its own sample.

        A unit's stride in a metric is the least that any of the metric's scores gives it.
        """
        scores = list(dict.fromkeys(histogram.score for metric in metrics for histogram in metric))
        names = {score: f"r.aavalid_s{place}" for place, score in enumerate(scores)}
        strides = [
            _least([self._stride(names[each.score], each.segment, levels, largest) for each, levels in metric.items()])
            for metric in metrics
        ]
        columns = [self.units.column(part) for part in self.sent.parts]
        if self._has_steps:
            strides = [f"MIN({stride}) OVER (PARTITION BY {self._unit})" for stride in strides]
            if self._layout.id_part not in self.sent.unit_parts:
                columns[columns.index(self._id)] = f"DENSE_RANK() OVER (ORDER BY {self._id})"
        own = [f"r.aavalid_w{place}" for place in range(len(metrics))]
        weights = [f"CASE WHEN r.aavalid_lot * {stride} < {LOTS} THEN {stride} ELSE 0 END" for stride in own]
        return f"""
            SELECT {named([*columns, *self._levels, *weights], "o")} FROM (
                SELECT r.*, {named(strides, "w")}, CAST({self._values.lot(self._id)} AS DOUBLE) AS aavalid_lot
                FROM (SELECT r.*, {named(scores, "s")} FROM {self._rows}) AS r
            ) AS r WHERE r.aavalid_lot * {_least(own)} < {LOTS}"""

    def _stride(self, score: str, segment: Part | None, levels: Mapping[Level, Strides], largest: int) -> str:
        cases = [f"WHEN {score} IS NULL THEN {largest}"]
        for level, (usual, beyond) in levels.items():
            is_level, stride = self.units.is_level(segment, level) if segment else "1 = 1", str(usual)
            if beyond:  # Most units are below the lowest edge, so that is tested first.
                rungs = " ".join(f"WHEN {score} > {double(edge)} THEN {own}" for edge, own in beyond)
                stride = f"CASE WHEN {score} <= {double(beyond[-1][0])} THEN {usual} {rungs} ELSE {usual} END"
            cases.append(f"WHEN {is_level} THEN {stride}")
        return f"CASE {' '.join(cases)} ELSE {largest} END"


def _chosen(options: Sequence[str], first: int = 0) -> str:
    """The option that `aavalid_k` numbers. It is a binary search, since there may be hundreds."""
    if len(set(options)) == 1:
        return options[0]
    half = len(options) // 2
    low, high = _chosen(options[:half], first), _chosen(options[half:], first + half)
    return f"CASE WHEN k.aavalid_k < {first + half} THEN {low} ELSE {high} END"


def _least(terms: Sequence[str]) -> str:
    if len(terms) > _MOST_ARGUMENTS:
        terms = [_least(terms[first : first + _MOST_ARGUMENTS]) for first in range(0, len(terms), _MOST_ARGUMENTS)]
    return f"LEAST({', '.join(terms)})" if len(terms) > 1 else terms[0]
