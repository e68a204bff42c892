"""Columns that declare their types, as Parquet's and frames' do. Each is loaded only when it is used."""

from collections.abc import Callable
from functools import cache

import pyarrow as pa

from aavalid.sources.columns import NUMERIC_KINDS, kind_of, plain
from aavalid.sources.files.cells import DateOrder
from aavalid.sources.files.times import read_times
from aavalid.sources.selection import Selection, Wanted, select


class TypedColumns:
    def __init__(
        self,
        names: list[str],
        load: Callable[[int], pa.ChunkedArray],
        types: list[pa.DataType] | None = None,
        date_order: DateOrder | None = None,
    ) -> None:
        """`types` saves loading a column only to learn its type."""
        self.names, self._types, self._date_order = names, types, date_order
        self.values = self.ids = self.labels = cache(load)

    def read(self, wanted: Wanted) -> Selection:
        return select(self, wanted)

    def holds_values(self, position: int) -> bool:
        kind = kind_of(self._types[position] if self._types else self.values(position).type)
        return kind in NUMERIC_KINDS and kind != "unknown"

    def holds_times(self, position: int) -> bool:
        """A filter was written for the types that the user sees, so text stays text."""
        return False

    def times(self, position: int) -> pa.ChunkedArray:
        return read_times(plain(self.values(position)), self.names[position], self._date_order)
