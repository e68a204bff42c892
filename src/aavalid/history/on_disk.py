"""A history on a disk: one whole DuckDB file, with its last good copy beside it as an archive."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path

from duckdb import DuckDBPyConnection

from aavalid.history.archive import first_kept_night, is_current
from aavalid.history.batches import spooled
from aavalid.history.file import (
    HistoryDamagedError,
    HistoryError,
    HistoryFile,
    HistoryHeldError,
    explaining,
    require_room,
)
from aavalid.history.home import Home, Pruned, T, Transaction
from aavalid.history.probing import attach
from aavalid.history.queries import make_views, run_sql
from aavalid.history.tables import BULK_TABLES, checksums, connect, copy_without_rows_of, newest_night
from aavalid.model.catalog import Catalog
from aavalid.storage.disk import DiskFolder
from aavalid.storage.folder import BusyError


class DiskHome(Home):
    def __init__(self, path: Path, catalog: Catalog, may_start_anew: bool) -> None:
        self.file = HistoryFile(path, catalog.history_wait_seconds, catalog.warehouse)
        super().__init__(self.file.path, DiskFolder(self.file.path.parent), catalog, may_start_anew)
        self._backup_path = self.file.path.with_name(self._backup)
        self._damaged_inode: int | None = None

    def exists(self) -> bool:
        if self.file.exists or self._may_start_anew or not self._backup_path.exists():
            return self.file.exists
        if self.file.path.exists():
            raise self._empty_error()
        raise self._gone_error()

    @contextmanager
    def reading(self, wait_seconds: float | None = None) -> Iterator[DuckDBPyConnection]:
        with self._noting_damage(), (self.file if wait_seconds is None else self._file(wait_seconds)).reading() as db:
            yield db

    def update(self, change: Transaction[T], expected_bytes: int = 0) -> T:
        try:
            return self._update(change, expected_bytes)
        except HistoryDamagedError:
            if not self._restore():
                raise
        return self._update(change, expected_bytes)

    def waiting(self) -> list[Path]:
        return spooled(self.file.beside("waiting"))

    def prune(self, before: date) -> Pruned:
        try:
            pruned = self._rewrite_without_draws(before)
        except HistoryDamagedError:
            self.back_up()
            pruned = self._rewrite_without_draws(before)
        if self._backup_path.exists():
            self._copy(before)
        return pruned

    def back_up(self) -> None:
        try:
            with suppress(HistoryHeldError), self._noting_damage(), self._file(0).attached() as db:
                # A write-ahead log remains only after an interrupted write, so then every table is checked.
                checksums(db, "history", without=() if self.file.beside("wal").exists() else BULK_TABLES)
                # A notebook that opens a missing file makes an empty one, which must not replace the copy.
                is_empty = self.file.exists and newest_night(db, "history") is None
                if is_empty and self._backup_path.exists() and not self._may_start_anew:
                    raise self._empty_error()
        except HistoryDamagedError:
            if not self._restore():
                raise
        if self.file.exists:
            self._copy()
            self._restore()  # Copying reads details and draws, and may have found damage there.

    def _update(self, change: Transaction[T], expected_bytes: int) -> T:
        with self._noting_damage(), self.file.writing(expected_bytes) as db:
            waiting = self.waiting()
            outcome = change(db, waiting)
            if days := self._catalog.keep_draws_days:
                run_sql(db, "expire_draws", first_kept=first_kept_night(db, days))
            db.commit()
            for path in waiting:
                path.unlink()
            return outcome

    def _rewrite_without_draws(self, before: date) -> Pruned:
        """DuckDB doesn't shrink a file when rows are deleted, so what stays is copied to a new one."""
        with self._noting_damage(), self.file.writing() as db:
            db.commit()
            db.execute("CHECKPOINT history")
            size = self.file.path.stat().st_size
            with self.file.replacing(db, "pruned"):
                copy_without_rows_of(db, ["main.simulations"], "history", "pruned")
                [(dropped,)] = run_sql(db, "prune", before=before).fetchall()
            return Pruned(dropped, size, self.file.path.stat().st_size)

    def _copy(self, draws_from: date = date.min) -> None:
        """Renews the last good copy. A failure is only a warning, so that it never stops the night."""
        try:
            # A run that holds either lock makes the copy itself when it ends.
            with (
                explaining("copy", self.location),
                suppress(BusyError, HistoryHeldError),
                self.folder.turn(f"{self._backup}.lock", 0),
                tempfile.TemporaryDirectory(prefix="aavalid-") as scratch,
            ):
                if self._pack(index := Path(scratch, "index.duckdb"), draws_from):
                    self.folder.write(self._backup, index.read_bytes())
                    self._share_permissions()
                    self._archive.sweep(self._backup_path)
        except (HistoryError, OSError) as fault:
            self.notices.append(f"The last good copy of the history was not renewed. {fault}")

    def _share_permissions(self) -> None:
        """The copy is as private, or as shared, as the history."""
        mode = self.file.path.stat().st_mode & 0o666
        with suppress(OSError):  # Only their owner may change them.
            self._backup_path.chmod(mode)
            self.file.beside("parts").chmod(mode | (mode & 0o444) >> 2)  # Whoever may read may enter the folder.

    def _pack(self, index: Path, draws_from: date) -> bool:
        is_usable = self._is_backup_sound() and self._archive.has_every_part(self._backup_path)
        earlier = self._backup_path if is_usable else None
        if earlier is None:
            require_room(self._backup_path, self.file.path.stat().st_size)
        with self._noting_damage(), self._file(0).attached() as db:
            draws_from = max(draws_from, first_kept_night(db, self._catalog.keep_draws_days))
            if newest_night(db, "history") is None or (earlier and is_current(db, earlier, draws_from)):
                return False
            self._archive.pack(db, earlier, index, draws_from)
            return True

    def _is_backup_sound(self) -> bool:
        with suppress(HistoryError), explaining("read", self._backup_path), connect() as db:
            attach(db, self._backup_path, "backup")
            checksums(db, "backup", without=())
            return True
        return False

    def _restore(self) -> bool:
        """Replaces a file that was found damaged by its last good copy. Returns whether the caller can try again."""
        if self._damaged_inode is None or not self._is_backup_sound():
            return False
        with (
            explaining("restore", self.location),
            self.folder.turn(f"{self._backup}.lock", self._catalog.history_wait_seconds),
            self.file.locked(),
            connect() as db,
        ):
            if self.file.path.stat().st_ino == self._damaged_inode:  # A new inode means that another run restored it.
                damaged = self.file.path.with_name(self._name_for_damaged())
                attach(db, self._backup_path, "backup")
                with self.file.replacing(db, "restored"):
                    self._archive.unpack(db, "backup", "restored", self.notices.append)
                    db.execute("USE restored")
                    make_views(db)
                    newest = newest_night(db, "restored")
                    db.execute("CHECKPOINT restored")
                    self.file.path.rename(damaged)
                    with suppress(FileNotFoundError):
                        self.file.beside("wal").rename(f"{damaged}.wal")
                self._note_restored(damaged.name, newest)
        self._damaged_inode = None
        return True

    @contextmanager
    def _noting_damage(self) -> Iterator[None]:
        inode = self.file.path.stat().st_ino if self.file.path.exists() else None
        try:
            self.exists()
            yield
        except HistoryDamagedError:
            self._damaged_inode = inode
            raise

    def _file(self, wait_seconds: float) -> HistoryFile:
        return HistoryFile(self.file.path, wait_seconds, self._catalog.warehouse)
