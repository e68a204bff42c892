"""SQLite has no type for times, and compares any value with any other: `1700000000 < '2024-03-01'` is true.

So a query that compares other values than ISO text with :start or :end would quietly ignore its window.
"""

from collections.abc import Callable, Collection, Iterator

import pyarrow as pa
import sqlglot
from sqlglot import exp

from aavalid.errors import DataError

REFUSE = "aavalid_refuse"
"""A function that the connector registers, which ends the query."""

_ISO = "[0-9][0-9][0-9][0-9]-[0-9][0-9]*"
_OFFSET = "*:*[-+]*[1-9]*"  # such as 20:00:00-08:00, which as text would be compared by its wall clock
_DATE_LENGTH = len("2024-03-01")


class RefusedTimeError(DataError):
    """A query called REFUSE."""


def check_times(
    run: Callable[[str], pa.Table], sql: str, dates: Collection[str], time_column: str | None, limit: int | None
) -> bool:
    """Raises DataError for times that aren't ISO text. Returns whether `time_column` holds only dates.

    `dates` are the literals that were bound into `sql`. With a `limit`, only so many of its rows are tried.
    """
    compared, rows = _guarded_query(sql, dates)
    if not compared and time_column is None:
        return False
    time = exp.column(time_column, quoted=True) if time_column else exp.null()
    longest = f"MAX(LENGTH({_guarded(time, is_compared=False).sql('sqlite')}))"
    try:
        # Materialised, or SQLite would skip the guards in columns that aren't used here.
        tried = f"aavalid_tried AS MATERIALIZED (SELECT * FROM ({rows}\n) LIMIT {limit or -1})"
        answer = run(f"WITH {tried} SELECT {longest} FROM aavalid_tried")
    except RefusedTimeError:
        names = " or ".join(dict.fromkeys(filter(None, [*compared, time_column])))
        raise DataError(
            f"{names} holds a time that is not text such as '2024-03-01 09:30:00' in UTC, which SQLite would "
            "compare wrongly; convert it in the query, as in DATETIME(t) for a time with an offset, or "
            "DATETIME(t, 'unixepoch') for seconds since 1970"
        ) from None
    return bool(answer.column(0)[0].as_py() == _DATE_LENGTH)


def _guarded_query(sql: str, dates: Collection[str]) -> tuple[list[str], str]:
    """What the query compares with the dates, and the query with each of those guarded."""
    try:
        tree = sqlglot.parse_one(sql, "sqlite")
    except (sqlglot.errors.SqlglotError, RecursionError):
        return [], sql
    compared = list(_compared(tree, dates))
    names = [value.sql("sqlite", comments=False) for value in compared]
    for value in reversed(compared):
        value.replace(_guarded(value, is_compared=True))
    return names, tree.sql("sqlite") if compared else sql


def _compared(tree: exp.Expr, dates: Collection[str]) -> Iterator[exp.Expr]:
    def is_date(value: exp.Expr) -> bool:
        value = value.unnest()
        if isinstance(value, exp.Func) and (value.name if isinstance(value, exp.Anonymous) else value.key).lower() in (
            "date",
            "datetime",
        ):
            return is_date(value.expressions[0] if isinstance(value, exp.Anonymous) else value.this)
        return value.is_string and value.name in dates

    for test in tree.find_all(exp.LT, exp.LTE, exp.GT, exp.GTE, exp.EQ, exp.Between):
        sides = list(test.iter_expressions())
        if any(map(is_date, sides)):
            yield from (side for side in sides if not is_date(side))


def _guarded(value: exp.Expr, is_compared: bool) -> exp.Expr:
    def matches(pattern: str) -> exp.Glob:
        return exp.Glob(this=exp.paren(value), expression=exp.Literal.string(pattern))

    is_wrong = exp.or_(exp.not_(matches(_ISO)), matches(_OFFSET)) if is_compared else exp.not_(matches(_ISO))
    return exp.case().when(is_wrong, exp.Anonymous(this=REFUSE)).else_(value.copy())
