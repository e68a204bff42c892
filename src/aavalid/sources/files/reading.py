"""A file as columns to select from."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from aavalid.errors import DataError
from aavalid.sources.files.cells import ReadOptions
from aavalid.sources.files.columns import CellColumns
from aavalid.sources.files.formats import PARQUET, STANDARD_INPUT, read_bytes, read_cells
from aavalid.sources.files.rows import data_rows
from aavalid.sources.files.size import refuse_too_large
from aavalid.sources.files.typed_columns import TypedColumns
from aavalid.sources.selection import TableReader

# A column of 8-byte values, and the copies that the data rules make.
_BYTES_PER_TYPED_CELL = 48


@contextmanager
def open_file(path: Path, options: ReadOptions) -> Iterator[TableReader]:
    """Within the block, a DataError names the file."""
    try:
        yield _columns(path, options)
    except DataError as error:
        raise DataError(f"{'standard input' if path == STANDARD_INPUT else path}: {error}") from None


def _columns(path: Path, options: ReadOptions) -> TableReader:
    content = read_bytes(path)
    if content.startswith(PARQUET):
        return _from_parquet(content, options)
    cells = read_cells(content, options)
    del content
    return CellColumns(data_rows(cells, options), options)


def _from_parquet(content: bytes, options: ReadOptions) -> TypedColumns:
    if replace(options, date_order=None) != ReadOptions():
        raise DataError("Parquet has no sheets, text or row numbers to settle; leave out those options, or use --where")
    # Arrow's threads may outlive the interpreter, and one that then releases Python's bytes aborts the process.
    arrow_copy = pa.BufferOutputStream()
    arrow_copy.write(content)
    with _parquet_errors():
        file = pq.ParquetFile(pa.BufferReader(arrow_copy.getvalue()))
        schema = file.schema_arrow
    loaded = []

    def load(position: int) -> pa.ChunkedArray:
        loaded.append(position)
        refuse_too_large(_BYTES_PER_TYPED_CELL * file.metadata.num_rows * len(loaded))
        name = schema.names[position]
        with _parquet_errors():
            return file.read([name]).column(schema.names[:position].count(name))

    names = ["" if name.startswith("__index_level_") else name for name in schema.names]
    return TypedColumns(names, load, schema.types, options.date_order)


@contextmanager
def _parquet_errors() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError):
        raise DataError("the Parquet file is damaged or cut short; copy it again") from None
