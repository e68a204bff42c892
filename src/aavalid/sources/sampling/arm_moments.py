"""The moments of each arm of a real experiment, which the warehouse adds up over all the experiment's IDs."""

from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from aavalid.model.settings import MetricSettings
from aavalid.sources.columns import numbers, plain
from aavalid.sources.query.layout import ARM, DAYS, ENTRY, EVENTS, EXPERIMENT, waits_for_window, window_of
from aavalid.sources.query.per_unit_sql import per_unit_sql
from aavalid.sources.query.timeline import DAY, day_number
from aavalid.sources.query.unit_query import batches
from aavalid.sources.query.value_sql import SelectList, ValueSql, by_number
from aavalid.sources.sampling.expressions import Sql, double, where
from aavalid.sources.sampling.sampler import Run
from aavalid.sources.sampling.unit_sql import IS_LAST, UnitSql
from aavalid.stats.arrays import Floats
from aavalid.stats.caps import Caps

_NO_CAP = 1e300
_LOOK_DAY = "d.aavalid_look_day"
_DAYS_PER_EXPERIMENT = 10_000_000  # A look's number is its day since 1970, plus this for each earlier experiment.


class Variables(NamedTuple):
    """What to add up for a metric: its value, any denominator, its covariates, and under logs the value before them."""

    settings: MetricSettings
    caps: Caps
    bounds: Mapping[int, Floats]
    """The caps at each look, by the number of days from that look to the experiment's last."""
    centres: Floats
    """A typical value of each variable, so that the squares keep their digits. With none, the IDs are only counted."""


class ArmMoments(NamedTuple):
    """One arm at one look."""

    ids: int
    means: Floats
    """They are NaN if some ID's value has no log."""
    products: Floats
    """The sums of products of the variables' deviations from their means."""


MomentsByArm = dict[str, list[ArmMoments]]
"""Each arm's moments at each look."""


def arm_moments(values: ValueSql, wanted: Sequence[tuple[int, Variables]], run: Run) -> list[MomentsByArm]:
    """For each number of one of the timeline's experiments, with a metric's variables in it."""
    by_metric: dict[str, list[int]] = {}
    for place, (_, variables) in enumerate(wanted):
        by_metric.setdefault(f"{len(variables.centres)} {variables.settings.model_dump_json()}", []).append(place)
    found: dict[int, MomentsByArm] = {}
    groups = list(by_metric.values())
    for batch in batches(values.layout, [wanted[own[0]][1].settings for own in groups], values.dialect.max_totals):
        places, groups = groups[: len(batch)], groups[len(batch) :]
        moments = _Statement(values, [[wanted[place] for place in own] for own in places]).read(run)
        found |= zip((place for own in places for place in own), moments, strict=True)
    return [found[place] for place in range(len(wanted))]


class _Statement:
    """Each of `metrics` has one metric's variables in each of its experiments."""

    def __init__(self, values: ValueSql, metrics: list[list[tuple[int, Variables]]]) -> None:
        layout = values.layout
        assert layout.timeline is not None, "experiments need times"
        self._values, self._metrics = values, metrics
        self._last_days = [day_number(span.end) - 1 for span in layout.timeline.experiments]
        self._has_looks = any(len(variables.bounds) > 1 for own in metrics for _, variables in own)
        totals = (part for own in metrics for part in layout.parts(own[0][1].settings))
        self._parts = list(dict.fromkeys([*layout.key_parts, ARM, ENTRY, *totals, *[DAYS] * self._has_looks]))
        self._units = UnitSql(values, self._parts)
        self._raw, self._centred, self._sums = map(SelectList, "xzs")
        self._columns = [self._add(own) for own in metrics]

    def read(self, run: Run) -> list[MomentsByArm]:
        looks, arms, *columns = run(self._sql()).columns
        keys = zip(numbers(looks, "").astype(np.int64).tolist(), plain(arms).to_pylist(), strict=True)
        rows = {key: row for row, key in enumerate(keys)}
        # A last row of zeros stands for an arm that has no ID yet.
        sums = {name: np.append(numbers(each, ""), 0) for name, each in zip(self._sums.names, columns, strict=True)}
        found = []
        for own, (defined, names) in zip(self._metrics, self._columns, strict=True):
            table, centres = np.nan_to_num(np.stack([sums[name] for name in names], axis=1)), own[0][1].centres
            table[sums[defined] < table[:, 0], 1:] = np.nan
            for number, variables in own:
                days = [self._look(number, days_left) for days_left in variables.bounds]
                named = {arm for look, arm in rows if look == days[-1]}
                found.append({a: [_moments(table[rows.get((d, a), -1)], centres) for d in days] for a in named})
        return found

    def _look(self, number: int, days_left: int) -> int:
        return number * _DAYS_PER_EXPERIMENT + self._last_days[number] - days_left

    def _add(self, own: list[tuple[int, Variables]]) -> tuple[str, list[str]]:
        """The names of its sums: of the IDs whose value is defined, and of the products of 1 and its variables."""
        settings, _, _, centres = own[0][1]
        metric = self._units.metric(settings)
        wait = window_of(settings).settling_time if waits_for_window(settings) else 0
        is_kept = f"{metric.is_kept} AND {self._units.column(ENTRY)} + {wait} < {_end_of('r.aavalid_day')}"

        def if_kept(sql: str) -> str:
            return self._raw.add(f"CASE WHEN {is_kept} THEN {sql} END")

        raw = [Sql(if_kept(sql)) for sql in (metric.value, *metric.predictors)] if len(centres) else []
        tested = zip(self._tested(raw, own) if raw else [], centres.tolist(), strict=True)
        one, centred = self._centred.add(if_kept("1")), [self._centred.add(str(sql - centre)) for sql, centre in tested]
        products = (f"{left} * {right}" for left, right in combinations_with_replacement(centred, 2))
        sums = [f"COUNT({one})", *(f"SUM({sql})" for sql in (*centred, *products))]
        return self._sums.add(f"COUNT({centred[0] if centred else one})"), list(map(self._sums.add, sums))

    def _tested(self, raw: list[Sql], own: list[tuple[int, Variables]]) -> list[Sql]:
        """The variables under the metric's caps and transform."""
        settings, caps, _, _ = own[0][1]
        bounds = {self._look(number, days): at for number, each in own for days, at in each.bounds.items()}
        measures, tested = 2 if settings.is_ratio else 1, list(raw)
        if caps:
            for places in (range(measures), [measures + place for place in caps.covariates]):
                for side, place in enumerate(places):
                    of_side = {look: each[side] for look, each in bounds.items()}
                    tested[place] = _clipped(raw[place], of_side, caps.among_nonzero)
        value, *others = tested
        return (
            [Sql(f"CASE WHEN {value > -1} THEN LN(1 + {value}) END"), *others, value] if settings.transform else tested
        )

    def _sql(self) -> str:
        number, arm = self._units.column(EXPERIMENT), self._units.column(ARM)
        day = by_number(number, self._last_days)
        rows = f"({per_unit_sql(self._values, self._parts, keeps_entry=self._has_looks)}) AS r"
        if self._has_looks:
            day, rows = _LOOK_DAY, self._at_each_look(rows, day)
        look = f"CAST({number} AS BIGINT) * {_DAYS_PER_EXPERIMENT} + r.aavalid_day"
        return f"""
            SELECT aavalid_look, aavalid_arm {self._sums} FROM (
                SELECT aavalid_look, aavalid_arm {self._centred} FROM (
                    SELECT {look} AS aavalid_look, {arm} AS aavalid_arm {self._raw}
                    FROM (SELECT r.*, {day} AS aavalid_day, 1 AS {IS_LAST} FROM {rows}) AS r
                ) AS x
            ) AS z GROUP BY aavalid_look, aavalid_arm"""

    def _at_each_look(self, steps: str, last_day: str) -> str:
        """A row for each unit and look. A step holds the unit's totals from its own day until that of the next."""
        looks = {
            self._last_days[number] - days for own in self._metrics for number, each in own for days in each.bounds
        }
        days = " UNION ALL ".join(f"SELECT {day} AS aavalid_look_day" for day in sorted(looks))
        unit = ", ".join(map(self._units.column, self._values.layout.key_parts))
        since, events, entry = map(self._units.column, (DAYS, EVENTS, ENTRY))
        following = f"PARTITION BY {unit} ORDER BY {events} ROWS BETWEEN 1 FOLLOWING AND 1 FOLLOWING"
        return f"""
            (SELECT r.*, MIN({since}) OVER ({following}) AS aavalid_next FROM {steps}) AS r CROSS JOIN ({days}) AS d
            WHERE {entry} < {_end_of(_LOOK_DAY)} AND {_LOOK_DAY} <= {last_day}
                AND COALESCE({since}, {_LOOK_DAY}) <= {_LOOK_DAY}
                AND COALESCE(r.aavalid_next, {_LOOK_DAY} + 1) > {_LOOK_DAY}"""


def _end_of(day: str) -> str:
    return f"({day} + 1) * CAST({DAY} AS BIGINT)"


def _clipped(value: Sql, bounds: Mapping[int, Floats], among_nonzero: bool) -> Sql:
    """As `Caps.clip`, with the bounds of each look."""
    lower, upper = (_at_look({look: each[side] for look, each in bounds.items()}) for side in range(2))
    clipped = where(value < lower, lower, where(value > upper, upper, value))
    return where(value == 0, 0, clipped) if among_nonzero else clipped


def _at_look(bounds: Mapping[int, float]) -> Sql:
    texts = {look: double(np.clip(bound, -_NO_CAP, _NO_CAP)) for look, bound in bounds.items()}
    if len(distinct := set(texts.values())) == 1:
        return Sql(distinct.pop())
    return Sql(f"CASE aavalid_look {' '.join(f'WHEN {look} THEN {text}' for look, text in texts.items())} END")


def _moments(sums: Floats, centres: Floats) -> ArmMoments:
    ids, totals, products = int(sums[0]), sums[1 : 1 + len(centres)], np.zeros((len(centres), len(centres)))
    left, right = np.triu_indices(len(centres))
    products[left, right] = products[right, left] = sums[1 + len(centres) :]
    return ArmMoments(ids, centres + totals / max(1, ids), products - np.outer(totals, totals) / max(1, ids))
