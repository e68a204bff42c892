"""Opens a file or standard input by what it holds, whatever it is named."""

import gzip
import io
import re
import sys
import zlib
from pathlib import Path
from typing import IO

from bs4 import UnicodeDammit

from aavalid.errors import DataError
from aavalid.sources.files.cells import Cells, ReadOptions
from aavalid.sources.files.delimited import read_delimited
from aavalid.sources.files.json_lines import read_json
from aavalid.sources.files.size import memory_needed, refuse_too_large
from aavalid.sources.files.workbook import read_workbook

STANDARD_INPUT = Path("-")
PARQUET = b"PAR1"

_GZIP = b"\x1f\x8b"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_BLOCK_BYTES = 1 << 22
_PEEK_BYTES = 1000


def read_bytes(path: Path) -> bytes:
    """The whole content, decompressed if it is gzip."""
    try:
        if path == STANDARD_INPUT:
            content = _read_whole(sys.stdin.buffer)
        else:
            refuse_too_large(path.stat().st_size)
            with path.open("rb") as stream:
                content = _read_whole(stream)
        return _read_whole(gzip.open(io.BytesIO(content))) if content.startswith(_GZIP) else content
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise DataError("the gzip file is damaged or cut short; copy it again") from None
    except OSError as error:
        raise DataError(f"can't be read: {error.strerror}") from None


def read_cells(content: bytes, options: ReadOptions) -> Cells:
    if content.startswith(_WORKBOOKS):
        return read_workbook(content, options)
    if options.sheet is not None:
        raise DataError("is not a workbook, so it has no sheets; leave out --sheet")
    if not re.search(rb"[^\s\xef\xbb\xbf]", content):
        raise DataError("is empty; check the export")
    content, notes = _as_utf8(content, options.encoding)
    head = content[:_PEEK_BYTES]
    if head.count(0) > len(head) / 10:  # half of UTF-16's bytes are zeros; a stray one is harmless
        raise DataError("is not text, a workbook or Parquet; for UTF-16 without a BOM, add --encoding utf-16-le")
    is_json = re.search(rb'(?m)^[\s\[]*\{\s*"[^"]', head)
    cells = read_json(content) if is_json else read_delimited(content, options)
    cells.notes.extend(notes)
    return cells


def _as_utf8(content: bytes, encoding: str | None) -> tuple[bytes, list[str]]:
    if encoding:
        try:
            return content.decode(encoding).removeprefix("\N{BYTE ORDER MARK}").encode(), []
        except (LookupError, UnicodeError):
            raise DataError(f"can't be read as {encoding}; give --encoding another, such as cp1252") from None
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"])
    assumed = decoded.original_encoding or "utf-8"
    note = f"The file is not UTF-8, and is read as {assumed}; if names look wrong, set --encoding."
    return (decoded.unicode_markup or "").encode(), [] if assumed.startswith("utf") else [note]


def _read_whole(stream: IO[bytes] | gzip.GzipFile) -> bytes:
    content, needed = io.BytesIO(), 0.0
    while block := stream.read(_BLOCK_BYTES):
        content.write(block)
        is_packed = content.getbuffer()[:4].tobytes().startswith((PARQUET, _GZIP, *_WORKBOOKS))
        needed += len(block) if is_packed else memory_needed(block)
        refuse_too_large(needed)
    return content.getvalue()
