"""A file as a table of the columns that a check needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from aavalid.errors import DataError
from aavalid.sources.data.tables import metric_columns
from aavalid.sources.files.cells import Cells, ReadOptions
from aavalid.sources.files.columns import Columns, spelling_notes
from aavalid.sources.files.formats import STANDARD_INPUT, read_bytes, read_cells, refuse_too_large
from aavalid.sources.files.header import column_position
from aavalid.sources.files.rows import data_rows, find_totals


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """Column names as the user typed them, by the part that each plays."""

    id: str | None = None
    measured: Sequence[str] | None = None
    """None stands for every numeric or boolean column that plays no other part."""
    labels: Sequence[str] = ()
    covariates: Sequence[str] = ()

    @property
    def named(self) -> list[str]:
        return [*filter(None, [self.id]), *(self.measured or ()), *self.labels, *self.covariates]


@dataclass(frozen=True)
class FileTable:
    table: pa.Table
    """Columns go by the names that were asked for."""
    measured: list[str]
    faults: dict[str, str] = field(default_factory=dict)
    """Measured columns that could not be read, and why. The table lacks them."""
    notes: list[str] = field(default_factory=list)


def read_file(path: Path, wanted: Wanted, options: ReadOptions) -> FileTable:
    try:
        content = read_bytes(path)
        if content.startswith(b"PAR1"):
            return _from_parquet(content, wanted)
        cells = read_cells(content, options)
        del content
        return _without_totals(data_rows(cells, options), wanted, options)
    except DataError as error:
        raise DataError(f"{'standard input' if path == STANDARD_INPUT else path}: {error}") from None


def _from_parquet(content: bytes, wanted: Wanted) -> FileTable:
    """Parquet declares its types, so nothing is read into its text."""
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        names = ["" if name.startswith("__index_level_") else name for name in file.schema_arrow.names]
        numeric = metric_columns(file.schema_arrow, None)
        positions, measured, notes = _chosen(names, wanted, lambda position: names[position] in numeric)
        refuse_too_large(8 * file.metadata.num_rows * len(positions))
        table = file.read([names[position] for position in set(positions.values())])
    except (pa.ArrowException, OSError):
        raise DataError("the Parquet file is damaged or cut short; copy it again") from None
    return FileTable(pa.table({name: table[names[at]] for name, at in positions.items()}), measured, notes=notes)


def _without_totals(cells: Cells, wanted: Wanted, options: ReadOptions) -> FileTable:
    file = _from_cells(cells, wanted, options)
    if options.totals == "keep":
        return file
    totals = find_totals(cells, [file.table[name] for name in metric_columns(file.table.schema, wanted.id)])
    if not totals.any():
        return file
    rows = ", ".join(map(str, cells.rows[totals][:5])) + (", ..." if totals.sum() > 5 else "")
    if options.totals is None:
        raise DataError(
            f"row {rows} looks like totals; add --totals drop to leave it out, or --totals keep if it is data"
        )
    return _from_cells(cells.without(totals, f"Left out as totals: row {rows}."), wanted, options)


def _from_cells(cells: Cells, wanted: Wanted, options: ReadOptions) -> FileTable:
    columns = Columns(cells, options.decimal)
    first_row = {str(column[0].as_py()) for column in cells.columns}
    if below := [name for name in wanted.named if name in first_row and name not in cells.names]:
        raise DataError(f"{below[0]!r} is below the row that looks like the header; add --header-row {cells.rows[0]}")
    positions, measured, notes = _chosen(cells.names, wanted, columns.holds_values)
    read, faults = {}, {}
    for name, position in positions.items():
        if name == wanted.id:
            read[name] = columns.ids(position)
        elif name in measured:
            try:
                read[name] = columns.values(position)
            except DataError as error:
                faults[name] = str(error)
        elif name in wanted.covariates and columns.holds_values(position):
            read[name] = columns.values(position)
        else:
            read[name] = columns.labels(position)
            notes += spelling_notes(name, read[name])
    return FileTable(pa.table(read), measured, faults, cells.notes + notes)


def _chosen(
    names: list[str], wanted: Wanted, holds_values: Callable[[int], bool]
) -> tuple[dict[str, int], list[str], list[str]]:
    """The position of each column to read, the measured ones, and a note on any that are passed over."""
    positions = {name: column_position(name, names) for name in wanted.named}
    if wanted.measured is not None:
        return positions, list(wanted.measured), []
    others = [position for position, name in enumerate(names) if name and position not in positions.values()]
    measured = [names[position] for position in others if holds_values(position)]
    passed_over = ", ".join(names[position] for position in others if names[position] not in measured)
    if not measured:
        raise DataError(
            f"no column of numbers or booleans was found among {', '.join(filter(None, names))[:300]}; "
            "name one with --metric to see why, or set --delimiter or --header-row"
        )
    notes = [f"Not checked, as they are not numbers or booleans: {passed_over}."] if passed_over else []
    return positions | {name: column_position(name, names) for name in measured}, measured, notes
