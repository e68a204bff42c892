"""One column's value in a row, as SQL that every warehouse reads alike.

All of our SQL is written in DuckDB's dialect, and translated for other warehouses.
"""

from collections.abc import Iterable, Mapping

import pyarrow as pa

from aavalid.errors import DataError
from aavalid.sources.columns import holds_nan
from aavalid.sources.query.dialect import DUCKDB, HASH, Dialect
from aavalid.sources.query.layout import Layout, Part

ROWS, POPULATION, HISTORY = "aavalid_rows", "aavalid_population", "aavalid_history"
"""The names of the user's queries: the source's, its population's, and the source's again with an earlier start."""
TIME = "aavalid_time"
"""Where events have times, each of those has this column too."""

LOTS = 2**31
"""The number of values that `ValueSql.lot` can have."""

_LARGEST = "1.7976931348623157e308"


def with_steps(steps: Mapping[str, str], select: str, translation: str | None = None) -> str:
    """Puts the named queries that `select` reads before it, or before its translation."""
    used = ", ".join(f"{name} AS ({sql})" for name, sql in steps.items() if f"{name} AS " in select)
    ours = translation or select
    return f"WITH {used}, {ours.removeprefix('WITH ')}" if ours.startswith("WITH ") else f"WITH {used} {ours}"


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def alias(place: int) -> str:
    return f"aavalid_{place}"


def named(columns: Iterable[str], prefix: str = "") -> str:
    """With no prefix, under the names that `alias` gives."""
    return ", ".join(f"{sql} AS aavalid_{prefix}{place}" for place, sql in enumerate(columns))


def flag(condition: str) -> str:
    return f"CASE WHEN {condition} THEN 1 ELSE 0 END"


def by_number(number: str, values: Iterable[object]) -> str:
    """The value in the place that `number` gives."""
    return f"CASE {number} {' '.join(f'WHEN {place} THEN {value}' for place, value in enumerate(values))} END"


def floor_divided(time: str, length: int) -> str:
    """By CEIL, since SQLAlchemy replaces SQLite's FLOOR with one that fails on NULL."""
    return f"CAST(-CEIL(-CAST({time} AS DOUBLE) / {length}) AS BIGINT)"


def rounded_down(time: str, length: int) -> str:
    return f"{floor_divided(time, length)} * {length}"


def in_condition(column: str, type_: pa.DataType) -> str:
    """The column, with NULL for NaN, which most warehouses would put above every number."""
    return _without_nan(column) if holds_nan(type_) else column


def _without_nan(number: str) -> str:
    return f"CASE WHEN ABS({number}) <= {_LARGEST} OR {_is_infinite(number)} THEN {number} END"


def _is_infinite(number: str) -> str:
    """Warehouses disagree on how NaN compares and how infinity is spelled, but only infinity has a zero inverse."""
    return f"CASE WHEN ABS({number}) > {_LARGEST} THEN 1 / {number} END = 0"


class SelectList:
    """One step's columns. An expression that is asked for twice is computed once."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._names: dict[str, str] = {}

    def add(self, expression: str) -> str:
        return self._names.setdefault(expression, f"aavalid_{self._prefix}{len(self._names)}")

    @property
    def names(self) -> list[str]:
        return list(self._names.values())

    def __str__(self) -> str:
        """To follow a first column."""
        return "".join(f", {expression} AS {name}" for expression, name in self._names.items())


class ValueSql:
    """The source's rows go by `r`, and the population's by `p`. `names` gives a column another name in SQL."""

    def __init__(self, layout: Layout, dialect: Dialect = DUCKDB, names: Mapping[str, str] | None = None) -> None:
        self.layout, self.dialect, self._names = layout, dialect, names or {}

    def raw(self, part: Part) -> str:
        # Our own names are never quoted, since Snowflake puts them in upper case where they are defined.
        name = self._names.get(part.column) or quoted(part.column)
        column = f"{'p' if part.in_population else 'r'}.{name}"
        # A cast sheds the column's collation, and is given an exact one when it is translated.
        return (
            f"CAST({column} AS VARCHAR)" if self.dialect.ignores_case and self.layout.kind(part) == "text" else column
        )

    def readable(self, part: Part, value: str | None = None) -> str:
        """Of the warehouse's own types, a UUID would arrive as bytes, and a NUMERIC slowly, as text."""
        value, kind = value or self.raw(part), self.layout.kind(part)
        if not isinstance(self.layout.type(part), pa.BaseExtensionType) or (kind, part.role) == ("decimal", "id"):
            return value
        return f"CAST({value} AS {'DOUBLE' if kind == 'decimal' else 'VARCHAR'})"

    def lot(self, id_sql: str, salt: str = "aavalid") -> str:
        """A whole number below LOTS that only the ID decides.

        It is salted, since a team may put IDs into buckets by the very same hash.
        """
        if self.dialect.hash is None:
            raise DataError(
                "`sample_ids` chooses IDs by a hash, and aavalid knows none on this warehouse; remove the key"
            )
        if self.dialect is DUCKDB:  # Our SQL is not translated for it.
            return self.dialect.hash.format(id_sql, literal(salt))
        return f"{HASH}({literal(salt)} || CAST({id_sql} AS VARCHAR))"

    def is_drawn(self, id_sql: str, stride: str) -> str:
        """A condition that one ID in `stride` meets."""
        return f"CAST({self.lot(id_sql)} AS DOUBLE) * {stride} < {LOTS}"

    def pseudonym(self, sql: str, salt: str) -> str:
        """A negative number of 62 bits that stands for the value, and that no one can trace without the salt."""
        high, low = (f"CAST({self.lot(f'CAST({sql} AS VARCHAR)', salt + half)} AS BIGINT)" for half in "ab")
        return f"CASE WHEN {sql} IS NOT NULL THEN -1 - {high} * {LOTS} - {low} END"

    def number(self, part: Part) -> str:
        forms = {
            "boolean": "CASE WHEN {0} THEN 1 WHEN NOT {0} THEN 0 END",
            "interval": f"CAST({self.dialect.interval_seconds} AS DOUBLE)",
            "float": "CAST({0} AS DOUBLE)",
            "unknown": "CAST({0} AS DOUBLE)",
        }
        return forms.get(self.layout.kind(part), "{0}").format(self.raw(part))

    def finite(self, part: Part) -> str:
        number = self.number(part)
        return (
            f"CASE WHEN ABS({number}) <= {_LARGEST} THEN {number} END" if self.layout.can_be_infinite(part) else number
        )

    def is_infinite(self, part: Part) -> str:
        return _is_infinite(self.number(part))

    def present(self, part: Part) -> str:
        """The column, with NULL for NaN."""
        return _without_nan(self.number(part)) if holds_nan(self.layout.type(part)) else self.raw(part)

    def comparable(self, part: Part) -> str:
        """In a type that every warehouse can take the MIN of."""
        kind = self.layout.kind(part)
        if kind in ("text", "other"):
            return f"CAST({self.raw(part)} AS VARCHAR)"
        return self.number(part) if kind in ("boolean", "interval") else self.present(part)


def differs(least: str, greatest: str, present: str, rows: str) -> str:
    """1 if a group's rows have more than one value, with NULL as a value."""
    return flag(f"{least} <> {greatest} OR ({present} > 0 AND {present} < {rows})")
