"""Numbers and booleans as people and spreadsheets write them."""

from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from aavalid.sources.files.cells import DecimalMark, null_where

MISSING = ("NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "Null", "null", "None", r"\N", "-", ".")
BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "wahr", "vrai", "verdadero"), True),
    **dict.fromkeys(("false", "f", "no", "n", "falsch", "faux", "falso"), False),
}

_GAP = r"[ \x{a0}\x{202f}\x{2009}]"
_GROUPING = r"[ \x{a0}\x{202f}\x{2009}'\x{2019}]"
_UNIT = r"[A-Z]{0,2}\p{Sc}|%"
_MINUS = r"[-\x{2212}]"
_UNMISTAKABLE = r"(?i)^[-+]?(\d\.\d+e[-+]?\d+|inf|infinity)$"
_SAMPLE = 2000
_RUN = 20


@dataclass(frozen=True)
class Marks:
    """What a column's own values say about its decimal mark."""

    likely: DecimalMark | None
    open_value: str | None = None
    """A value such as 1.234, where nothing in the column settles how to read it."""


def without_missing(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return null_where(pc.is_in(text, pa.array(MISSING)), text)


def spread_values(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Values that are not missing, from all along the column."""
    values = without_missing(_spread(text)).drop_null()
    return values if 2 * len(values) >= _SAMPLE else _spread(without_missing(text).drop_null())


def _spread(text: pa.ChunkedArray) -> pa.ChunkedArray:
    if len(text) <= _SAMPLE:
        return text
    # Slices, since picking single rows would first copy the whole column.
    runs = [text.slice(start, _RUN) for start in range(0, len(text), len(text) * _RUN // _SAMPLE)]
    return pa.chunked_array([pa.concat_arrays([chunk for run in runs for chunk in run.chunks])])


def read_booleans(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Null for whatever is not a boolean."""
    return pa.array(BOOLEANS.values()).take(pc.index_in(pc.ascii_lower(text), pa.array(BOOLEANS.keys())))


def read_numbers(text: pa.ChunkedArray, mark: DecimalMark) -> pa.ChunkedArray:
    """Null for whatever is not a number with this decimal mark, and for a unit other than the column's first."""
    with suppress(pa.ArrowInvalid):
        if mark == ".":
            return text.cast(pa.float64())
        if not pc.any(pc.match_substring(text, ".")).as_py():
            return pc.replace_substring(text, ",", ".").cast(pa.float64())
    parts = pc.extract_regex(text, _pattern(mark))
    part = {field.name: pc.struct_field(parts, field.name) for field in parts.type}
    whole = pc.replace_substring_regex(part["whole"], r"\D", "")
    digits = pc.binary_join_element_wise(whole, ".", part["fraction"], part["exponent"], "")
    values = _matching(digits, r"^\.?\d").cast(pa.float64())
    sign = pc.binary_join_element_wise(part["open"], part["minus"], part["late_minus"], part["close"], "")
    factors = {"": 1, "+": 1, "-": -1, "\N{MINUS SIGN}": -1, "()": -1}
    values = pc.multiply(values, pa.array(factors.values()).take(pc.index_in(sign, pa.array(factors.keys()))))
    values = _in_one_unit(values, pc.binary_join_element_wise(part["before"], part["after"], ""))
    return pc.coalesce(_matching(text, _UNMISTAKABLE).cast(pa.float64()), values)


def count_non_numbers(text: pa.ChunkedArray) -> int:
    """How many values are a number with neither decimal mark."""
    return int(pc.coalesce(read_numbers(text, "."), read_numbers(text, ",")).null_count)


def find_marks(text: pa.ChunkedArray) -> Marks:
    for values in (spread_values(text), text):
        marked = values.filter(pc.or_(pc.match_substring(values, "."), pc.match_substring(values, ",")))
        with_point, with_comma = read_numbers(marked, "."), read_numbers(marked, ",")
        if with_point.null_count != with_comma.null_count:
            return Marks("." if with_point.null_count < with_comma.null_count else ",")
    differing = marked.filter(pc.not_equal(with_point, with_comma))
    return Marks(None, differing[0].as_py() if len(differing) else None)


def _matching(text: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return pc.if_else(pc.match_substring_regex(text, pattern), text, None)


def _pattern(mark: DecimalMark) -> str:
    other = "," if mark == "." else r"\."
    grouped = rf"[1-9]\d{{0,2}}(?:(?:{other}\d{{3}})+|(?:{_GROUPING}\d{{3}})+)"
    in_lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if mark == "." else ""
    return (
        rf"^(?P<open>\(?)(?P<minus>{_MINUS}?|\+)(?P<before>{_UNIT}|){_GAP}?(?P<late_minus>{_MINUS}?)"
        rf"(?P<whole>{grouped}{in_lakhs}|\d*)(?:[{mark}](?P<fraction>\d*))?(?P<exponent>[eE][-+]?\d+|)"
        rf"{_GAP}?(?P<after>{_UNIT}|)(?P<close>[-)]?)$"
    )


def _in_one_unit(values: pa.ChunkedArray, units: pa.ChunkedArray) -> pa.ChunkedArray:
    """Dollars don't add to euros, and 5 beside 12% could be 5% or 500%. As in a spreadsheet, 12% is 0.12."""
    named = units.filter(pc.and_(pc.not_equal(units, ""), pc.is_valid(values)))
    if not len(named):
        return values
    unit = named[0].as_py()
    fits = pc.is_in(units, pa.array([unit] if unit == "%" else [unit, ""]))
    values = null_where(pc.and_(pc.invert(fits), pc.not_equal(values, 0)), values)
    return pc.divide(values, 100) if unit == "%" else values
