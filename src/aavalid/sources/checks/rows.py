"""The rules on rows, IDs and times, which fail a whole source. Arrow or the warehouse counts, and one place judges."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aavalid.errors import DataError
from aavalid.messages.formats import counted
from aavalid.sources.columns import as_array, is_missing, numbers, plain
from aavalid.sources.query.layout import SIGN, Layout, Part, Sign
from aavalid.sources.query.timeline import DAY
from aavalid.sources.query.unit_query import UnitQuery
from aavalid.sources.query.value_sql import POPULATION, ROWS, TIME, ValueSql, rounded_down


class NullIdError(DataError):
    """Some rows have no ID."""


class RepeatedIdError(DataError):
    """An ID has several rows, where each should be a unit."""


@dataclass(frozen=True)
class RowCounts:
    rows: int
    null_ids: int = 0
    repeats: int = 0
    """Rows past each ID's first."""
    null_times: int = 0
    times_of_day: int = 0
    """Rows whose time is not midnight."""
    before_end: int = 0


def check_result(query: UnitQuery, result: pa.Table, values: ValueSql, run: Callable[[str], pa.Table]) -> None:
    """Raises DataError if the source breaks a rule. `run` runs a statement of ours.

    Counting the rows that break a rule takes a statement of its own, which is run only if the result shows a sign.
    """
    layout, timeline = query.layout, query.layout.timeline
    if layout.has_events and Sign(numbers(result.column(query.parts.index(SIGN)), "").max(initial=0)).is_doubtful:
        judge_counted(run(counting_sql(values)), layout)
    if not (timeline and timeline.experiments):
        refuse_no_rows(result.num_rows, "the data outside the washout" if timeline and timeline.washout else "the data")
    if not layout.has_events:
        check_ids(result.column(query.parts.index(layout.id_part)), layout.id_part.column)


def check_ids(ids: pa.ChunkedArray, name: str) -> None:
    """For a column that should hold each ID once."""
    ids = plain(ids)
    nulls = int(is_missing(ids).sum())
    judge_rows(RowCounts(len(ids), nulls, 0 if nulls else _repeats(ids)), name)


def counting_sql(values: ValueSql) -> str:
    """One row: the fields of RowCounts for the source, and then for its population."""
    counts = _counts_sql(values, values.layout.id_part, ROWS, "r")
    if values.layout.population is None:
        return counts
    entries = _counts_sql(values, values.layout.entered_id(), POPULATION, "p")
    return f"SELECT * FROM ({counts}) AS of_events CROSS JOIN ({entries}) AS of_entries"


def judge_counted(answer: pa.Table, layout: Layout) -> None:
    """`answer` is the result of `counting_sql`."""
    cells, timeline = [int(column[0].as_py()) for column in answer.columns], layout.timeline
    width = len(RowCounts.__dataclass_fields__)
    events = RowCounts(*cells[:width])
    judge_rows(events, layout.id_part.column, timeline.event_time if timeline else None)
    if timeline is None:
        return
    if layout.population is None:
        refuse_no_rows(events.before_end, "the data before the window's end")
        return
    entries = RowCounts(*cells[width:])
    if not timeline.experiments:  # An exposure table is checked on its own, experiment by experiment.
        judge_rows(entries, layout.entered_id().column, timeline.entry_time, "the population", "population row")
        refuse_no_rows(entries.before_end, "the population before the window's end")
    if entries.times_of_day and not events.times_of_day and not timeline.dates_only:
        raise DataError(
            f"column {timeline.event_time!r} is always midnight, but {timeline.entry_time!r} has times of day, so the "
            "events of each ID's first day would seem to precede its entry; cast both columns to DATE"
        )


def judge_rows(
    counts: RowCounts, id_name: str, time_name: str | None = None, holder: str = "the data", row: str = "row"
) -> None:
    refuse_no_rows(counts.rows, holder)
    if counts.null_ids:
        raise NullIdError(
            f"the ID column {id_name!r} is NULL in {counted(counts.null_ids, row)}; "
            "a row with no ID can't be randomised, so filter those out"
        )
    if counts.repeats:
        raise RepeatedIdError(
            f"the ID column {id_name!r} has a repeated ID in {counted(counts.repeats, row)}; give one row per ID, "
            "or treat the rows as events with `aggregate` or `per: event` (in a catalog, on a `grain: event` source)"
        )
    if counts.null_times:
        raise DataError(
            f"column {time_name!r} has no time in {counted(counts.null_times, 'row')}; "
            "give each row a timestamp, such as 2024-03-01 09:30:00, or filter those out"
        )


def refuse_no_rows(rows: int, holder: str = "the data") -> None:
    if not rows:
        raise DataError(f"{holder} has no rows; check its filters and dates, and that it was loaded")


def _counts_sql(values: ValueSql, id_part: Part, table: str, name: str) -> str:
    ids, time, timeline = values.present(id_part), f"{name}.{TIME}", values.layout.timeline
    counts = dict.fromkeys(RowCounts.__dataclass_fields__, "0")
    counts |= {"rows": "COUNT(*)", "null_ids": f"COUNT(*) - COUNT({ids})"}
    if not values.layout.has_events:
        counts["repeats"] = f"COUNT({ids}) - COUNT(DISTINCT {ids})"
    if timeline:
        counts["null_times"] = f"COUNT(*) - COUNT({time})"
        counts["times_of_day"] = f"COUNT(CASE WHEN {time} > {rounded_down(time, DAY)} THEN 1 END)"
        counts["before_end"] = f"COUNT(CASE WHEN {time} < {timeline.end_time} THEN 1 END)"
    return f"SELECT {', '.join(f'{sql} AS {name}_{key}' for key, sql in counts.items())} FROM {table} AS {name}"


def _repeats(ids: pa.ChunkedArray) -> int:
    if not pa.types.is_integer(ids.type):
        return len(ids) - len(pc.unique(ids))
    values = as_array(ids, f"i{ids.type.byte_width}")
    if (values[1:] > values[:-1]).all():
        return 0
    ordered = np.sort(values)  # several times faster than hashing
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))
