"""Reads an exposure table: which experiments it has on which days, and then each ID's first exposure."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from aavalid.errors import DataError
from aavalid.model.catalog import Catalog
from aavalid.model.experiments import Exposures
from aavalid.model.source import Source
from aavalid.sources.columns import find_column, kind_of, numbers, plain, taken
from aavalid.sources.query.layout import Part
from aavalid.sources.query.timeline import DAY, Span, date_of, day_number
from aavalid.sources.query.value_sql import (
    ROWS,
    TIME,
    ValueSql,
    alias,
    by_number,
    flag,
    floor_divided,
    literal,
    rounded_down,
)
from aavalid.sources.warehouse.queries import Queries

ENTRY_TIME = "entry_time"
_IS_MIXED = flag("y.aavalid_least <> y.aavalid_greatest")


@dataclass(frozen=True)
class ExposureDay:
    day: date | None
    """None for the exposures that have no time."""
    incomplete: int
    """How many lack their ID, their arm or their time."""
    arms: frozenset[str]
    """The first and the last by name, which is enough to tell whether there are several."""


@dataclass(frozen=True, repr=False)  # a repr would put IDs in logs
class FirstExposures:
    """A row for each ID of one experiment, or for each group of IDs that share an arm, a day and their segments."""

    ids: pa.ChunkedArray
    """For groups, the number of IDs in each."""
    arms: pa.ChunkedArray
    times: NDArray[np.int64]
    """In microseconds since 1970."""
    in_several_arms: NDArray[np.bool_]
    columns: dict[str, pa.ChunkedArray]
    """The query's other columns of text or whole numbers, and its segments."""


class ExposureTable:
    """Raises DataError if the query fails, or lacks a column. With a salt, IDs are sent as pseudonyms."""

    def __init__(self, catalog: Catalog, exposures: Exposures, since: date, as_of: date, salt: str | None) -> None:
        days = max(1, (as_of - since).days)
        source = Source(query=exposures.query, id=exposures.id, grain="event", event_time=ENTRY_TIME, window_days=days)
        self._queries, self._as_of, self.salt = Queries(catalog, source, as_of), as_of, salt
        layout = self._queries.prepare([])
        self._values, self._id = ValueSql(layout, self._queries.dialect), layout.id_part
        self._experiment, self._arm = (
            f"CAST({self._values.raw(layout.attribute(name))} AS VARCHAR)" for name in ("experiment", "arm")
        )
        names = layout.schema.names
        self.segments = [layout.attribute(name).column for name in exposures.segments]
        known = {find_column(name, names) for name in ("experiment", "arm", ENTRY_TIME, exposures.id)}
        groupings = [f.name for f in layout.schema if kind_of(f.type) in ("text", "integer", "unknown", "other")]
        self._others = [name for name in dict.fromkeys([*self.segments, *groupings]) if name not in known]
        if wrong := known.intersection(self.segments):
            raise DataError(f"{min(wrong)} can't be a segment; name a column that predates the exposure")

    def check_plans(self) -> None:
        """Has the warehouse plan the statements, and run neither."""
        self._queries.plan_only(self._days_sql())
        self._queries.plan_only(self._firsts_sql([Span("", self._as_of, self._as_of)]))

    def days(self) -> dict[str, list[ExposureDay]]:
        """By experiment, the days before the as-of date on which it has exposures."""
        found: dict[str, list[ExposureDay]] = {}
        rows = (column.to_pylist() for column in self._queries.run(self._days_sql()).columns)
        for name, day, incomplete, *arms in zip(*rows, strict=True):
            when = None if day is None else date_of(int(day))
            found.setdefault(name, []).append(ExposureDay(when, int(incomplete), frozenset(arms) - {None}))
        return found

    def first_exposures(self, spans: Sequence[Span]) -> dict[str, FirstExposures]:
        return self._by_experiment(self._firsts_sql(spans), spans, self._others)

    def counted_exposures(self, spans: Sequence[Span]) -> dict[str, FirstExposures]:
        """The first exposures, counted by arm, day and segments."""
        segments = list(dict.fromkeys(self.segments))
        columns = [alias(self._others.index(name)) for name in segments]
        keys = ", ".join(["aavalid_arm", "aavalid_day", "aavalid_mixed", *columns])
        sql = f"""
            SELECT aavalid_number, COUNT(*) AS aavalid_ids, {keys} FROM (
                SELECT y.*, {rounded_down(f"y.{TIME}", DAY)} AS aavalid_day, {_IS_MIXED} AS aavalid_mixed
                FROM {self._firsts(spans)}
            ) AS z GROUP BY aavalid_number, {keys}"""
        return self._by_experiment(sql, spans, segments)

    def _by_experiment(self, sql: str, spans: Sequence[Span], names: list[str]) -> dict[str, FirstExposures]:
        result = self._queries.run(sql).combine_chunks()
        if not result.num_rows:
            return {}
        number, ids, arms, time, is_mixed, *others = result.columns
        experiments, times = numbers(number, ""), numbers(time, ENTRY_TIME).astype(np.int64)
        in_several_arms, found = numbers(is_mixed, "") > 0, {}
        for place, span in enumerate(spans):
            if len(rows := np.flatnonzero(experiments == place)):
                columns = {
                    column: self._typed(column, taken(each, rows)) for column, each in zip(names, others, strict=True)
                }
                found[span.name] = FirstExposures(
                    taken(ids, rows), taken(arms, rows), times[rows], in_several_arms[rows], columns
                )
        return found

    def _typed(self, name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
        """Our SQL gives booleans as 0 and 1."""
        return column.cast(pa.bool_()) if self._values.layout.kind(Part("value", name)) == "boolean" else plain(column)

    @property
    def _is_incomplete(self) -> str:
        return f"{self._values.present(self._id)} IS NULL OR {self._arm} IS NULL OR r.{TIME} IS NULL"

    def _days_sql(self) -> str:
        return f"""
            SELECT x.aavalid_name, x.aavalid_day, SUM(x.aavalid_incomplete) AS aavalid_count,
                MIN(x.aavalid_arm) AS aavalid_least, MAX(x.aavalid_arm) AS aavalid_greatest FROM (
                SELECT {self._experiment} AS aavalid_name, {floor_divided(f"r.{TIME}", DAY)} AS aavalid_day,
                    {flag(self._is_incomplete)} AS aavalid_incomplete, {self._arm} AS aavalid_arm
                FROM {ROWS} AS r
                WHERE {self._experiment} IS NOT NULL AND (r.{TIME} < {_time(self._as_of)} OR r.{TIME} IS NULL)
            ) AS x GROUP BY x.aavalid_name, x.aavalid_day"""

    def _firsts_sql(self, spans: Sequence[Span]) -> str:
        unit, columns = self._values.readable(self._id, "y.aavalid_id"), ""
        if self.salt:
            unit = self._values.pseudonym("y.aavalid_id", self.salt)
        for place, name in enumerate(self._others):
            column = f"y.{alias(place)}"
            if self.salt and name not in self.segments:  # It may hold other IDs, such as those of accounts.
                column = self._values.pseudonym(column, self.salt)
                if self._values.layout.kind(Part("value", name)) in ("text", "other"):
                    column = f"'id' || CAST({column} AS VARCHAR)"  # The checks treat text and numbers differently.
            columns += f", {column} AS aavalid_other{place}"
        return f"""
            SELECT y.aavalid_number, {unit} AS aavalid_unit, y.aavalid_arm, y.{TIME}, {_IS_MIXED} AS aavalid_mixed
                {columns}
            FROM {self._firsts(spans)}"""

    def _firsts(self, spans: Sequence[Span]) -> str:
        """What follows FROM. Other columns are those of the first exposure, as the treatment may change later ones."""
        number = " ".join(
            f"WHEN {self._experiment} = {literal(name)} AND r.{TIME} >= {_time(start)} AND r.{TIME} < {_time(end)} "
            f"THEN {place}"
            for place, (name, start, end, _) in enumerate(spans)
        )
        aliases = [alias(place) for place in range(len(self._others))]
        others = "".join(
            f", {self._values.comparable(Part('value', name))} AS {own}"
            for name, own in zip(self._others, aliases, strict=True)
        )
        unit = "PARTITION BY x.aavalid_number, x.aavalid_id"
        order = ", ".join(f"x.{name}" for name in (TIME, "aavalid_arm", *aliases))
        is_read = "x.aavalid_number IS NOT NULL"
        if any(span.stride > 1 for span in spans):
            stride = by_number("x.aavalid_number", [span.stride for span in spans])
            is_read += f" AND {self._values.is_drawn('x.aavalid_id', stride)}"
        return f"""(
                SELECT x.*, ROW_NUMBER() OVER ({unit} ORDER BY {order}) AS aavalid_place,
                    MIN(x.aavalid_arm) OVER ({unit}) AS aavalid_least,
                    MAX(x.aavalid_arm) OVER ({unit}) AS aavalid_greatest
                FROM (
                    SELECT CASE {number} END AS aavalid_number, {self._values.raw(self._id)} AS aavalid_id,
                        {self._arm} AS aavalid_arm, r.{TIME} AS {TIME} {others}
                    FROM {ROWS} AS r WHERE NOT ({self._is_incomplete})
                ) AS x WHERE {is_read}
            ) AS y WHERE y.aavalid_place = 1"""


def _time(day: date) -> int:
    return day_number(day) * DAY
