"""What a check reads from a file or a frame: only the columns that it needs, each as what it is needed for."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import pyarrow as pa

from aavalid.errors import DataError
from aavalid.model.suggestions import ID_ROLES, role_of
from aavalid.sources.columns import find_column
from aavalid.sources.query.conditions import condition_columns


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """Column names as the user typed them, by the part that each plays."""

    ids: Sequence[str] = ()
    measured: Sequence[str] | None = None
    """None stands for every numeric or boolean column that plays no other part."""
    times: Sequence[str] = ()
    covariates: Sequence[str] = ()
    """Numbers if they hold numbers, and otherwise labels."""
    conditions: Sequence[str] = ()
    """SQL. The columns that it names are numbers, times or labels, as they look."""
    labels: Sequence[str] = ()
    counted: Sequence[str] = ()
    """Read as IDs, since only their presence or their distinct values matter."""
    looked_at: Sequence[str] = ()
    """Columns that may be the unit or the arm. They are read as IDs, or passed over if they can't be."""
    strict: bool = True
    """Only a measured column's bad value is left as a fault; any other raises DataError."""

    @cached_property
    def filtered_on(self) -> list[str]:
        return [name for sql in self.conditions for name in condition_columns(sql)]

    @property
    def named(self) -> list[str]:
        parts = (self.ids, self.measured, self.times, self.covariates, self.filtered_on, self.labels, self.counted)
        return [name for names in parts for name in names or ()]


@dataclass(frozen=True)
class Selection:
    table: pa.Table
    """Columns go by the names that were asked for."""
    measured: list[str]
    faults: dict[str, str] = field(default_factory=dict)
    """Columns that could not be read, and why. The table lacks them."""
    notes: list[str] = field(default_factory=list)

    def readable(self, names: Sequence[str]) -> dict[str, pa.ChunkedArray]:
        return {name: self.table[name] for name in names if name not in self.faults}


class TableReader(Protocol):
    """A file's or a frame's columns, by position. Each way to read one raises DataError if it can't."""

    @property
    def names(self) -> list[str]:
        """Empty for a column that has none."""

    def holds_values(self, position: int) -> bool: ...
    def holds_times(self, position: int) -> bool: ...
    def values(self, position: int) -> pa.ChunkedArray: ...
    def times(self, position: int) -> pa.ChunkedArray: ...
    def ids(self, position: int) -> pa.ChunkedArray: ...
    def labels(self, position: int) -> pa.ChunkedArray: ...

    def read(self, wanted: Wanted) -> Selection:
        """`select`, and whatever else this kind of input needs."""


def select(columns: TableReader, wanted: Wanted) -> Selection:
    measured, notes = _measurements(columns, wanted) if wanted.measured is None else (list(wanted.measured), [])
    read, faults = {}, {}
    for name in dict.fromkeys([*wanted.named, *measured, *wanted.looked_at]):
        position = None
        try:
            position = column_position(name, columns.names)
            read[name] = columns.values(position) if name in measured else _read(columns, position, name, wanted)
        except DataError as error:
            if position is None and name in wanted.filtered_on:
                error = DataError(f"{error} (in SQL, text takes single quotes)")
            is_bad_value = name in measured and position is not None
            if wanted.strict and not is_bad_value and name in (*wanted.named, *measured):
                raise error from None
            faults[name] = str(error)
    return Selection(pa.table(read), measured, faults, notes)


def column_position(name: str, names: Sequence[str]) -> int:
    """A header may write user_id as User ID."""
    named = [other for other in names if other]
    alike = [other for other in named if folded(other) == folded(name)]
    return names.index(find_column(alike[0] if len(alike) == 1 else name, named))


def other_columns(names: Sequence[str], taken: Sequence[str]) -> dict[int, str]:
    """By position, the named columns that none of `taken` stands for."""
    others = {position: name for position, name in enumerate(names) if name}
    for name in taken:
        with suppress(DataError):  # It is reported when it is read.
            others.pop(column_position(name, names), None)
    return others


def folded(name: str) -> str:
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name).casefold())


def _read(columns: TableReader, position: int, name: str, wanted: Wanted) -> pa.ChunkedArray:
    if name in (*wanted.ids, *wanted.looked_at):
        return columns.ids(position)
    if name in wanted.times:
        return columns.times(position)
    if name in wanted.covariates and columns.holds_values(position):
        return columns.values(position)
    if name in wanted.filtered_on:
        return _as_it_looks(columns, position, is_id=name in wanted.counted or role_of(name) in ID_ROLES)
    return columns.ids(position) if name in wanted.counted else columns.labels(position)


def _as_it_looks(columns: TableReader, position: int, is_id: bool) -> pa.ChunkedArray:
    """Codes such as 536365 and C536379 may share a column. It stays text, which SQL won't compare with a number."""
    if columns.holds_times(position):
        return columns.times(position)
    with suppress(DataError):
        if is_id or columns.holds_values(position):
            exact = columns.ids(position)
            return exact if is_id or pa.types.is_integer(exact.type) else columns.values(position)
    return columns.labels(position)


def _measurements(columns: TableReader, wanted: Wanted) -> tuple[list[str], list[str]]:
    """The columns to check when none is named, and notes on the others. One that a filter names is checked too."""
    free = other_columns(columns.names, [*wanted.ids, *wanted.times, *wanted.covariates, *wanted.labels]).items()
    numeric = [name for position, name in free if columns.holds_values(position)]
    measured = [name for name in numeric if role_of(name) is None]
    passed_over = {
        "they are not numbers or booleans": [name for _, name in free if name not in numeric],
        "they are named like IDs, arms, times or codes": [name for name in numeric if name not in measured],
    }
    return measured, [f"Not checked, as {why}: {', '.join(names)}." for why, names in passed_over.items() if names]
