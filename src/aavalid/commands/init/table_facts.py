"""What a table's rows say about its columns: which hold times, which hold codes, and which have NULLs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa
from sqlalchemy import URL
from sqlglot import exp

from aavalid.model.source import Source
from aavalid.model.suggestions import role_of
from aavalid.sources.columns import kind_of
from aavalid.sources.warehouse.reading import read
from aavalid.sources.warehouse.sql_text import date_literal
from aavalid.sources.warehouse.urls import dialect_of

_LIMITS = Source(query="", id="", retries=0, timeout_seconds=300)
_ROWS = 1000
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?")
_EPOCH_SECONDS = (946_684_800, 4_102_444_800)  # the years 2000 to 2100
_EPOCH_UNITS = (1, 10**3, 10**6, 10**9)  # from seconds to nanoseconds
_LEAST_CODE = 10**7  # Phone numbers and dates such as 20260131 have eight digits or more. Measurements vary more.


@dataclass(frozen=True, repr=False)
class Warehouse:
    url: URL
    options: Mapping[str, Any]

    def read(self, sql: str, reads_data: bool = True) -> pa.Table:
        return read(self.url, _LIMITS, sql, options=self.options, reads_data=reads_data)


class FirstRows:
    """A table's first rows. SQLite declares no types, so even those are taken from rows."""

    def __init__(self, warehouse: Warehouse, rows: str) -> None:
        self._table = warehouse.read(f"{rows} LIMIT {_ROWS}", reads_data=False)
        self._dialect = dialect_of(warehouse.url)
        self.schema: pa.Schema = self._table.schema

    def quoted(self, name: str) -> str:
        return exp.to_identifier(name, quoted=True).sql(self._dialect)

    def holds_codes(self, name: str) -> bool:
        """Whether its numbers are times or labels, whatever its name."""
        numbers = self._numbers(name)
        are_long = bool(numbers) and all(number >= _LEAST_CODE and number % 1 == 0 for number in numbers)
        return are_long or self._epoch_unit(name) is not None

    def as_time(self, name: str) -> str | None:
        """SQL that reads the column as a time, if it holds times."""
        kind, column = kind_of(self.schema.field(name).type), exp.column(name, quoted=True)
        if kind == "time":
            return self.quoted(name)
        if kind == "text" and (texts := self._values(name)) and all(map(_ISO_TIME.fullmatch, texts)):
            if self._dialect == "sqlite":
                return f"DATETIME({self.quoted(name)})"
            return exp.TryCast(this=column, to=exp.DataType.build("timestamp")).sql(self._dialect)
        if role_of(name) in (None, "label") and (unit := self._epoch_unit(name)):
            seconds = column if unit == 1 else exp.Div(this=column, expression=exp.Literal.number(unit))
            if self._dialect == "sqlite":
                return f"DATETIME({seconds.sql('sqlite')}, 'unixepoch')"
            return exp.UnixToTime(this=seconds).sql(self._dialect)
        return None

    def _epoch_unit(self, name: str) -> int | None:
        numbers, (first, last) = self._numbers(name), _EPOCH_SECONDS
        fitting = (unit for unit in _EPOCH_UNITS if first * unit <= min(numbers) and max(numbers) < last * unit)
        return next(fitting, None) if numbers else None

    def _numbers(self, name: str) -> list[Any]:
        return [value for value in self._values(name) if isinstance(value, int | float | Decimal) and value == value]

    def _values(self, name: str) -> list[Any]:
        values: list[Any] = self._table[name].drop_null().to_pylist()
        return values


@dataclass(frozen=True)
class Facts:
    """What one pass over the whole table says."""

    distinct_ids: int
    ids_repeat: bool
    has_null_ids: bool
    with_nulls: set[str]
    """The columns that have a NULL beside an ID."""
    newest: dict[str, date]
    """The last day up to today, of each time that every row with an ID has."""


def read_facts(
    warehouse: Warehouse, rows: str, key: str, columns: dict[str, str], times: dict[str, str], today: date
) -> Facts:
    """`key`, and the values of `columns` and `times`, are SQL."""
    tomorrow = date_literal(today + timedelta(days=1), dialect_of(warehouse.url))
    filled = {sql: f"COUNT(CASE WHEN {key} IS NOT NULL THEN {sql} END)" for sql in [*columns.values(), *times.values()]}
    newest = {sql: f"MAX(CASE WHEN {sql} < {tomorrow} THEN {sql} END)" for sql in times.values()}
    figures = ["COUNT(*)", f"COUNT({key})", f"COUNT(DISTINCT {key})", *filled.values(), *newest.values()]
    select = ", ".join(f"{figure} AS f{position}" for position, figure in enumerate(figures))
    values = [column[0].as_py() for column in warehouse.read(f"SELECT {select} FROM ({rows}) AS t").columns]
    found = dict(zip(figures, values, strict=True))
    count, with_id, distinct_ids = values[:3]
    return Facts(
        distinct_ids=distinct_ids,
        ids_repeat=distinct_ids < with_id,
        has_null_ids=with_id < count,
        with_nulls={name for name, sql in columns.items() if found[filled[sql]] < with_id},
        newest={
            name: date.fromisoformat(str(found[newest[sql]])[:10])
            for name, sql in times.items()
            if found[filled[sql]] == with_id and found[newest[sql]]
        },
    )
