"""A history in a bucket, as an archive. A run fetches the index, works on a local copy, and commits by a conditional
write of a new index. Nothing else is ever overwritten, so a run can stop at any point and leave the history whole.
"""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path

from duckdb import DuckDBPyConnection
from tenacity import RetryError, Retrying, retry_if_exception_type, stop_after_attempt, wait_random_exponential

from aavalid.history import migrations
from aavalid.history.archive import count_draws, first_kept_night, is_current
from aavalid.history.file import (
    HistoryDamagedError,
    HistoryError,
    HistoryFile,
    explaining,
    known_format,
    noticing_damage,
)
from aavalid.history.home import Home, Pruned, T, Transaction
from aavalid.history.probing import attach
from aavalid.history.tables import attach_new, connect, copy_database, is_index, newest_night
from aavalid.model.catalog import Catalog
from aavalid.storage.bucket import BucketFolder, Version
from aavalid.storage.folder import ConflictError
from aavalid.storage.location import BucketUrl

_ATTEMPTS = 30  # A run loses a race only when another commits, so this is about as many runs as may overlap.


class BucketHome(Home):
    folder: BucketFolder

    def __init__(self, url: BucketUrl, catalog: Catalog, may_start_anew: bool) -> None:
        super().__init__(url, BucketFolder(url.parent), catalog, may_start_anew)
        self._scratch = tempfile.TemporaryDirectory(prefix="aavalid-")
        self._fetched = Path(self._scratch.name, "fetched.duckdb")
        self._working = HistoryFile(Path(self._scratch.name, "working.duckdb"), 60, catalog.warehouse, url)
        self._version: Version | None = None
        """The version of the object that the two local files were made from. None if they must be fetched again."""
        self._index: Path | None = None
        """The fetched file if it is an index. It may instead be a whole history that a user uploaded."""
        self._is_from_backup = False

    def exists(self) -> bool:
        with explaining("read", self.location):
            self._fetch()
        return self._version is not None

    @contextmanager
    def reading(self, wait_seconds: float | None = None) -> Iterator[DuckDBPyConnection]:
        if self.exists() and self._is_from_backup:
            self.notices.append(
                f"The history {self.location} is damaged, so its last good copy was read. The next run restores it."
            )
        with self._working.reading() as db:
            yield db

    def archived(self, result_ids: Collection[int]) -> dict[int, str]:
        return self._archive.details(self._index, result_ids) if self._index and result_ids else {}

    def update(self, change: Transaction[T], expected_bytes: int = 0, draws_from: date = date.min) -> T:
        racing = Retrying(
            retry=retry_if_exception_type(ConflictError),
            stop=stop_after_attempt(_ATTEMPTS),
            wait=wait_random_exponential(0.1, max=5),
        )
        try:
            with explaining("write", self.location):
                outcome: T = racing(self._try_to_commit, change, expected_bytes, draws_from)
                return outcome
        except RetryError:
            raise HistoryError(
                f"Other runs wrote to the history {self.location} first, {_ATTEMPTS} times in a row. Run again."
            ) from None

    def prune(self, before: date) -> Pruned:
        self.update(lambda db, waiting: None)  # A whole file that was uploaded by hand has no index to count in.
        with explaining("write", self.location):
            assert self._index
            draws, size = count_draws(self._index, before), self._size()
            self.update(lambda db, waiting: None, draws_from=before)
            self.back_up()
            return Pruned(draws, size, self._size())

    def back_up(self) -> None:
        with explaining("write", self.location):
            self.folder.verify_writes()
            self._version = None  # What this run uploaded is fetched again, and so checked, before it is copied.
            if self.exists() and self._is_from_backup:
                self.update(lambda db, waiting: None)
            elif self._version:
                self.folder.copy(self.location.name, self._backup)
                if self._index:
                    self._archive.sweep(self._index)

    def _size(self) -> int:
        return self._fetched.stat().st_size + sum(self._archive.parts.sizes().values())

    def _try_to_commit(self, change: Transaction[T], expected_bytes: int, draws_from: date) -> T:
        self.folder.verify_writes()
        self._fetch()
        expected, self._version = self._version, None  # From here on, the working file may differ from the bucket's.
        packed = Path(self._scratch.name, "packed.duckdb")
        with self._working.writing(expected_bytes) as db:
            outcome = change(db, [])
            db.commit()
            draws_from = max(draws_from, first_kept_night(db, self._catalog.keep_draws_days))
            if self._index and not self._is_from_backup and is_current(db, self._index, draws_from):
                self._version = expected
                return outcome
            self._archive.pack(db, self._index, packed, draws_from)
            newest = newest_night(db, "history") if self._is_from_backup else None
        damaged_name = self._name_for_damaged() if self._is_from_backup else None
        if damaged_name:
            self.folder.copy(self.location.name, damaged_name)
        content = packed.read_bytes()
        version = self.folder.write_if(self.location.name, content, expected)
        if damaged_name:
            self._note_restored(damaged_name, newest)
        self._load(content)
        self._version = version
        return outcome

    def _fetch(self) -> None:
        """Brings the local files up to date. That takes one small request if they are."""
        if self._version and self._version == self.folder.version(self.location.name):
            return
        self._version = None
        try:
            content, version = self.folder.read_version(self.location.name)
        except FileNotFoundError:
            if self.folder.exists(self._backup) and not self._may_start_anew:
                if not self.folder.version(self.location.name):
                    raise self._gone_error() from None
                self._fetch()  # Another run has just stored the first night.
            else:
                self._clear()
            return
        try:
            self._load(content)
        except HistoryDamagedError:
            if not self.folder.version(self._backup):
                raise
            self._load(self.folder.read(self._backup))
            self._is_from_backup = True
        self._version = version

    def _clear(self) -> None:
        for file in Path(self._scratch.name).iterdir():
            file.unlink()
        self._index, self._is_from_backup = None, False

    def _load(self, content: bytes) -> None:
        """Makes the working file. That reads every block of what was fetched, and so finds any damage."""
        self._clear()
        self._fetched.write_bytes(content)
        with explaining("read", self.location), noticing_damage(self._fetched, self.location), connect() as db:
            attach(db, self._fetched, "fetched")
            db.execute("USE fetched")
            if not (version := known_format(db, self.location)):
                raise self._empty_error()
            attach_new(db, self._working.path, "working")
            copy_database(db, "fetched", "working")
            if is_index(db, "fetched"):
                if version < len(migrations.STEPS):  # A migration may rewrite the details.
                    self._archive.unpack_details(db, "fetched", "working")
                self._index = self._fetched
