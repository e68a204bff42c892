"""How much memory a file will take, worked out before it is taken."""

import io
import re
import zipfile
from pathlib import PurePosixPath
from typing import IO
from xml.etree import ElementTree

from aavalid.errors import DataError
from aavalid.sources.memory import memory_limit_bytes

# The peak while reading, as measured on files of short and long cells, in few and many columns.
_BYTES_PER_BYTE = 3.5
_BYTES_PER_CELL = 12
_BYTES_PER_ROW = 40
_BYTES_PER_ARRAY_OBJECT = 220
_BYTES_PER_SHEET_CELL = 200

_SAMPLE_BYTES = 1 << 16
_BLOCK_BYTES = 1 << 22
# A sheet of fewer cells reads in a second, however empty it is.
_SMALL_SHEET_CELLS = 2_000_000
# A cell that is only formatted has no content, and is not read.
_CELL = rb'c r="([A-Z]%b)(\d+)"[^<>]*(?<!/)><[^/]'
_ANY_CELL, _FAR_RIGHT_CELL = re.compile(_CELL % b"{1,3}"), re.compile(_CELL % b"{2,3}")
_LETTERS = 26


def refuse_too_large(needed: float) -> None:
    if needed > (limit := memory_limit_bytes()):
        raise DataError(
            f"would take over {limit / 1e6:,.0f} MB to read, half of the free memory; "
            "export fewer columns, or query it with DuckDB from a catalog"
        )


def memory_needed(text: bytes) -> float:
    """Short cells cost far more than their text, so they are counted, in a sample."""
    sample = text[:_SAMPLE_BYTES]
    rows = max(sample.count(b"\n"), sample.count(b"\r"))
    cells = rows + max(map(sample.count, b",;\t|"))
    overhead = _BYTES_PER_CELL * cells + _BYTES_PER_ROW * rows + _BYTES_PER_ARRAY_OBJECT * sample.count(b"},")
    return len(text) * (_BYTES_PER_BYTE + overhead / len(sample))


def refuse_large_sheet(rows: int, columns: int) -> None:
    refuse_too_large(_BYTES_PER_SHEET_CELL * rows * columns)


def refuse_large_xlsx(content: bytes, sheet: str) -> None:
    """calamine fills the whole rectangle up to a sheet's last cell before it tells the size, so the XML is asked."""
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if (part := _sheet_part(archive, sheet)) is None:
            return
        refuse_too_large(part.file_size)
        with archive.open(part) as xml:
            rows, letters = _last_cell(xml)
    columns = sum((letter - ord("A") + 1) * _LETTERS**place for place, letter in enumerate(reversed(letters)))
    # A cell takes some 30 bytes of XML, so a sheet with more cells than bytes is almost all empty.
    if rows * columns > max(_SMALL_SHEET_CELLS, part.file_size):
        raise DataError(
            f"the sheet {sheet!r} is almost empty, but reaches column {letters.decode()} and row {rows:,}; "
            "clear the stray cell there, which may hold only a space, or save the table as CSV"
        )
    refuse_large_sheet(rows, columns)


def _sheet_part(archive: zipfile.ZipFile, sheet: str) -> zipfile.ZipInfo | None:
    """None in the other formats that are zipped."""
    try:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    except KeyError:
        return None
    entries = [entry.attrib for entry in book.iterfind(".//{*}sheet") if entry.get("name") == sheet]
    ids = [value for entry in entries for key, value in entry.items() if key.endswith("}id")]
    paths = [str(PurePosixPath("/xl", link.get("Target", ""))) for link in links if link.get("Id") in ids]
    return next((part for part in archive.infolist() if f"/{part.filename}" in paths), None)


def _last_cell(xml: IO[bytes]) -> tuple[int, bytes]:
    """The last row and the last column that hold anything. Searching every cell would be slow.

    So each block is searched at its end, for the last row, and throughout only for columns beyond Z.
    """
    rows, columns, tail = 0, {b"A"}, b""
    while block := xml.read(_BLOCK_BYTES):
        block, tail = tail + block, block[-1000:]  # a cell may lie across two blocks
        last_cells = _ANY_CELL.findall(block[-_SAMPLE_BYTES:]) or _ANY_CELL.findall(block)
        for letters, row in last_cells + _FAR_RIGHT_CELL.findall(block):
            rows = max(rows, int(row))
            columns.add(letters)
    return rows, max(columns, key=lambda letters: (len(letters), letters))
