"""Times as files hold them. Those without a zone are in UTC."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import get_args

import pyarrow as pa
import pyarrow.compute as pc

from aavalid.errors import DataError
from aavalid.sources.columns import kind_of, plain
from aavalid.sources.files.cells import DateOrder, trimmed
from aavalid.sources.files.numbers import spread_values, without_missing

_TIME = pa.timestamp("us", "UTC")
_WRITTEN = (
    r"(?i)^(?P<first>\d{4}|\d\d?)[-/.](?P<second>\d\d?)[-/.](?P<third>\d{4}|\d\d?)"
    r"(?:(?:T|,? +)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:\.\d{1,6})?)?)\d*(?:\p{Zs}?(?P<half>[AP])M)?"
    r" ?(?:Z|UTC|GMT|(?P<offset>[-+]\d\d(?::?\d\d)?))?)?$"
)
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
_DAY, _YEAR = r"(\d\d?)(?:st|nd|rd|th)?", r"(\d{4}|\d\d)\b"
_COMPACT = r"^((?:19|20)\d\d)(\d\d)(\d\d)$"
# A smaller number is more likely a count of days or seconds from some other start.
_EARLIEST_EPOCH = datetime(1990, 1, 1, tzinfo=UTC).timestamp()
_YEAR_SECONDS = 365 * 86_400
_ISO = "write times like 2024-01-31 or 2024-01-31 13:45:00"


def looks_like_times(text: pa.ChunkedArray) -> bool:
    return (pc.mean(pc.match_substring_regex(_with_month_numbers(spread_values(text)), _WRITTEN)).as_py() or 0) > 0.5


def read_times(
    column: pa.ChunkedArray, name: str, order: DateOrder | None, row_at: Callable[[int], int] = lambda index: index + 1
) -> pa.ChunkedArray:
    """Dates or timestamps. `row_at` gives the number by which the user knows a row."""
    kind = kind_of(column.type)
    if kind == "time":
        return column
    if kind not in ("text", "integer", "float", "decimal"):
        raise DataError(f"column {name!r} holds {column.type}, but times are needed; {_ISO}")
    if kind == "text":
        column = without_missing(trimmed(column.cast(pa.string())))
    for iso in (pa.date32(), pa.timestamp("us"), _TIME) if kind == "text" else ():
        with suppress(pa.ArrowInvalid):
            return column.slice(0, 1).cast(iso) and column.cast(iso)  # the first value fails faster than all
    with suppress(pa.ArrowInvalid):
        if (times := _from_epoch(column.cast(pa.float64(), safe=False))) is not None:
            return times
    text = pc.replace_substring_regex(column.cast(pa.string()), _COMPACT, r"\1-\2-\3")
    return _from_text(text, order, lambda at: f"column {name!r} holds {column[at].as_py()!r:.42} in row {row_at(at)}")


def microseconds(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """Each time as microseconds since 1970."""
    return read_times(plain(column), name, None).cast(pa.timestamp("us"), safe=False).cast(pa.int64())


def _from_epoch(numbers: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Seconds since 1970, or thousandths of them and so on. Only one of these puts all times between 1990 and now."""
    least, greatest = (value or 0 for value in pc.min_max(numbers).as_py().values())
    for per_second in (1, 1e3, 1e6, 1e9):
        if _EARLIEST_EPOCH <= least / per_second <= greatest / per_second <= time.time() + _YEAR_SECONDS:
            microseconds = pc.multiply(pc.if_else(pc.is_nan(numbers), None, numbers), 1e6 / per_second)
            return pc.round(microseconds).cast(pa.int64()).cast(_TIME)
    return None


def _from_text(text: pa.ChunkedArray, order: DateOrder | None, cell: Callable[[int], str]) -> pa.ChunkedArray:
    """Finds the order of day, month and year that fits every value. Raises DataError if that is not clear."""
    distinct = pc.unique(text).drop_null()
    numbered = _with_month_numbers(distinct)
    orders = [order] if order else get_args(DateOrder)
    if numbered != distinct:  # If some dates name their month, those that don't are refused.
        numbered, orders = pc.if_else(pc.equal(numbered, distinct), None, numbered), ["ymd"]
    elif len(distinct):  # If both 2024-01-31 and 01/02/24 occur, the rarer form is refused.
        has_year_first = pc.match_substring_regex(distinct, r"^\d{4}")
        numbered = pc.if_else(pc.equal(has_year_first, pc.mean(has_year_first).as_py() >= 0.5), distinct, None)
    parts = pc.extract_regex(numbered, _WRITTEN)
    readings = {tried: _in_order(parts, tried) for tried in orders}
    best = min(readings.values(), key=lambda times: times.null_count)
    if best.null_count:
        unread = distinct.filter(best.is_null())[0]
        raise DataError(f"{cell(pc.index(text, unread).as_py())}, which is not a time like the others; {_ISO}")
    whole = {tried: times for tried, times in readings.items() if not times.null_count}
    for times in whole.values():
        if len(unsure := distinct.filter(pc.not_equal(times, best))):
            raise DataError(
                f"{cell(pc.index(text, unsure[0]).as_py())}, and no value shows which part is the day; add "
                f"{' or '.join(f'--date-order {tried}' for tried in whole)} (in Python, convert the column to times)"
            )
    if not pc.any(pc.not_equal(pc.struct_field(parts, "hour"), "")).as_py():
        best = best.cast(pa.date32())
    return best.take(pc.index_in(text, distinct))


def _with_month_numbers(text: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """`2 Mar 2026` and `March 2, 2026` both become `2026-3-2`. A month's English name leaves no order open."""
    if not pc.any(pc.match_substring_regex(text, "(?i)" + "|".join(name[:3] for name in _MONTHS))).as_py():
        return text
    for number, name in enumerate(_MONTHS, 1):
        month = rf"(?:{name}|{name[:3]}|{name[:4]})\.?"
        for date in (rf"{_DAY}\.?[- /]?{month},?[- /]?{_YEAR}", rf"{month}[- ]{_DAY},?[- ]{_YEAR}"):
            text = pc.replace_substring_regex(text, f"(?i)^{_WEEKDAY}{date}", rf"\2-{number}-\1")
    return text


def _in_order(parts: pa.StructArray, order: DateOrder) -> pa.Array:
    """Null for what is no time in this order."""
    import pandas as pd

    part = {field.name: pc.struct_field(parts, field.name) for field in parts.type}
    date = dict(zip(order, (part["first"], part["second"], part["third"]), strict=True))
    year = pc.replace_substring_regex(date["y"], r"^\d\d$", r"20\0")
    hour = pc.replace_substring_regex(part["hour"], "^$", "0").cast(pa.int8())
    half = pc.index_in(pc.utf8_lower(part["half"]), pa.array(["a", "p"]))
    hour = pc.coalesce(pc.add(pc.if_else(pc.equal(hour, 12), 0, hour), pc.multiply(half, 12)), hour).cast(pa.string())
    rest = pc.replace_substring_regex(part["rest"], "^$", ":00")
    iso = pc.binary_join_element_wise(year, "-", date["m"], "-", date["d"], "T", hour, rest, part["offset"], "")
    return pa.array(pd.to_datetime(iso.to_pandas(), format="ISO8601", utc=True, errors="coerce")).cast(_TIME)
