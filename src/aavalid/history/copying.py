"""Copies a whole history between disks and buckets, and overwrites nothing."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from duckdb import DuckDBPyConnection
from pydantic import SecretStr

from aavalid.history import migrations
from aavalid.history.archive import BACKUP_SUFFIX, Archive
from aavalid.history.batches import spooled
from aavalid.history.file import (
    HistoryDamagedError,
    HistoryError,
    HistoryFile,
    explaining,
    known_format,
    noticing_damage,
)
from aavalid.history.probing import attach
from aavalid.history.queries import make_views
from aavalid.history.tables import attach_new, connect, copy_database, is_index
from aavalid.storage.folder import ConflictError
from aavalid.storage.location import BucketUrl, Location, is_on_disk
from aavalid.storage.opening import open_folder

_WAIT_SECONDS = 30
# Only the migration from format 1 needs the warehouse's dialect, and copying refuses that format.
_ANY_WAREHOUSE = SecretStr("duckdb://")


@dataclass
class Copied:
    results: int = 0
    first: date | None = None
    last: date | None = None
    notices: list[str] = field(default_factory=list)


def copy_history(source: Location, target: Location) -> Copied:
    """The source is only read. It may also be a last good copy."""
    copied = Copied()
    with explaining("write", target):
        _refuse_existing(source, target)
    try:
        with tempfile.TemporaryDirectory(prefix="aavalid-") as scratch, _whole(source, Path(scratch), copied) as db:
            query = "SELECT count(*), min(as_of), max(as_of) FROM history.summaries"
            [(copied.results, copied.first, copied.last)] = db.execute(query).fetchall()
            if is_on_disk(target):
                _to_disk(db, target)
            else:
                _to_bucket(db, target, Path(scratch))
    except HistoryDamagedError:
        raise HistoryError(
            f"{source} is damaged, or is no aavalid history. If it has a last good copy, "
            f"{source}{BACKUP_SUFFIX}, copy that."
        ) from None
    return copied


def _refuse_existing(source: Location, target: Location) -> None:
    folder, backup = open_folder(target.parent), target.parent / (target.name + BACKUP_SUFFIX)
    folder.verify_writes()
    if folder.exists(target.name):
        raise _exists_error(target)
    if source != backup and folder.exists(backup.name):
        raise HistoryError(f"{backup} is the last good copy of another history. Name another target, or delete it.")


def _exists_error(target: Location) -> HistoryError:
    return HistoryError(f"{target} exists, and was not overwritten. Name another target, or move it away.")


@contextmanager
def _whole(source: Location, scratch: Path, copied: Copied) -> Iterator[DuckDBPyConnection]:
    """A connection on which the source is attached as `history`: whole, and at the current format."""
    folder, whole = open_folder(source.parent), scratch / "whole.duckdb"
    local = source if is_on_disk(source) else scratch / "fetched.duckdb"
    with explaining("read", source), noticing_damage(local, source), connect() as db:
        if not folder.exists(source.name):
            raise HistoryError(f"There is no history at {source}.")
        if local != source:
            local.write_bytes(folder.read(source.name))
        elif spooled(Path(f"{local}.waiting")):
            raise HistoryError(f"Results are waiting beside {source}. Let the next run store them, and copy it then.")
        attach(db, local, "source")
        db.execute("USE source")
        if (version := known_format(db, source)) == 1:
            raise HistoryError(f"{source} is from aavalid 0.1. Open it once with `aavalid report`, and copy it then.")
        if is_index(db, "source"):
            attach_new(db, whole, "whole")
            Archive(folder, source.name).unpack(db, "source", "whole", copied.notices.append)
        elif version < len(migrations.STEPS):  # Opening it migrates it, so a copy is opened.
            attach_new(db, whole, "whole")
            copy_database(db, "source", "whole")
        else:
            whole = local
    with HistoryFile(whole, _WAIT_SECONDS, _ANY_WAREHOUSE, source).attached("copy") as db:
        yield db


def _to_disk(db: DuckDBPyConnection, target: Path) -> None:
    file = HistoryFile(target, _WAIT_SECONDS, _ANY_WAREHOUSE)
    target.parent.mkdir(parents=True, exist_ok=True)
    with file.locked():
        if target.exists():
            raise _exists_error(target)
        with file.replacing(db, "copied"):
            db.execute("COPY FROM DATABASE history TO copied; USE copied")
            make_views(db)


def _to_bucket(db: DuckDBPyConnection, target: BucketUrl, scratch: Path) -> None:
    from aavalid.storage.bucket import BucketFolder

    folder, index = BucketFolder(target.parent), scratch / "index.duckdb"
    Archive(folder, target.name).pack(db, None, index)
    try:
        folder.write_if(target.name, content := index.read_bytes(), None)
    except ConflictError:
        if folder.read(target.name) != content:  # If it is equal, the write worked and its reply was lost.
            raise _exists_error(target) from None
