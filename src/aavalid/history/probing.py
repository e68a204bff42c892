"""Finds out why DuckDB failed on a file. A lock, a full disk and a torn block can raise the same class."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import duckdb
from duckdb import DuckDBPyConnection

from aavalid.history.tables import checksums, connect
from aavalid.sources.query.value_sql import literal

if sys.platform != "win32":
    import fcntl

# What ATTACH raises for a file that this process has open already. DuckDB 1 has no class of its own for that.
_OPEN_HERE: type[duckdb.Error] = getattr(duckdb, "ResourceInUseException", duckdb.BinderException)
# A DuckDB file starts with a checksum, these letters and the version of its storage format.
_MAGIC, _MAGIC_BYTES = b"DUCK", slice(8, 12)
_OUR_STORAGE_VERSION, _VERSION_BYTES = (64).to_bytes(8, "little"), slice(12, 20)

Flaw = Literal["not_duckdb", "other_version", "damaged"]


class InUseError(Exception):
    """Another connection has the file open, or had a moment ago."""


def attach(db: DuckDBPyConnection, path: Path, name: str, *, read_only: bool = True) -> None:
    """For a file that other programs may have open."""
    statement = f"ATTACH {literal(path)} AS {name} (TYPE duckdb, READ_ONLY {read_only})"
    try:
        db.execute(statement)
    except _OPEN_HERE as fault:
        raise InUseError(fault) from None
    except duckdb.IOException as fault:
        with _locked(path, shared=read_only) as is_free:
            if is_free:  # No one else can lock it now, so if this fails too, the reason is another.
                db.execute(f"{statement}; DETACH {name}")
        raise InUseError(fault) from None


def flaw_of(path: Path) -> Flaw | None:
    """Reads every row, so call it only after a failure. None if the file is sound, or if that can't be known now."""
    is_attached = False
    try:
        with connect() as db:
            attach(db, path, "probed")
            is_attached = True
            checksums(db, "probed", without=())
    except (InUseError, duckdb.OutOfMemoryException, duckdb.InterruptException):
        return None
    except duckdb.Error:
        return "damaged" if is_attached else _flaw_by_header(path)
    return None


def _flaw_by_header(path: Path) -> Flaw:
    with suppress(FileNotFoundError):
        Path(f"{path}.wal").open("rb").close()  # A log that this user may not read is an OSError, and no damage.
    with path.open("rb") as file:
        header = file.read(_VERSION_BYTES.stop)
    if header[_MAGIC_BYTES] != _MAGIC:
        return "not_duckdb"
    return "damaged" if _OUR_STORAGE_VERSION.startswith(header[_VERSION_BYTES]) else "other_version"


@contextmanager
def _locked(path: Path, *, shared: bool) -> Iterator[bool]:
    """Takes the lock that DuckDB takes, if it is free. It belongs to the process, so DuckDB can take it meanwhile."""
    mode = "rb" if shared else "r+b"
    if sys.platform == "win32":  # There, a file that another program holds can't even be opened.
        try:
            path.open(mode).close()
        except PermissionError:
            yield False
        else:
            yield True
        return
    with path.open(mode) as file:
        try:
            fcntl.lockf(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            yield False
        else:
            yield True
