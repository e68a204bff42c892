"""Opens the history file: briefly, in turn with other runs, and only if it is ours."""

import re
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection
from filelock import FileLock, Timeout
from pydantic import SecretStr
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_random

from aavalid.errors import AavalidError
from aavalid.history import migrations
from aavalid.history.queries import quoted, run

if sys.platform != "win32":
    import resource

_SPARE_BYTES = 4_000_000
_DRAFT = ("new", "new.wal")
# DuckDB's lock belongs to the process, and the first thread to close the file would drop it for all.
_THREAD_LOCK = threading.Lock()
_CONFIG = {"autoinstall_known_extensions": "false", "temp_directory": ""}
# By another process, by another process on Windows, and by this process.
_HELD_SIGNS = ("Could not set lock", "already open in", "file handle conflict")
_DAMAGE_SIGNS = ("Corrupt database", "Could not read enough bytes", "Could not read all bytes")


class HistoryError(AavalidError):
    """The history can't be read or written."""


class HistoryHeldError(HistoryError):
    """Another program kept the file open for longer than a run waits."""


class HistoryFile:
    def __init__(self, path: Path, wait_seconds: float, warehouse: SecretStr) -> None:
        self.path = path.resolve()  # Every route to the file must meet the same lock.
        self._wait_seconds = wait_seconds
        self._warehouse = warehouse  # Its dialect says what a comment is, in SQL that an older format stored.
        self._was_held = False

    def beside(self, suffix: str) -> Path:
        return self.path.with_name(f"{self.path.name}.{suffix}")

    @property
    def exists(self) -> bool:
        return self.path.exists() and self.path.stat().st_size > 0

    @contextmanager
    def reading(self) -> Iterator[DuckDBPyConnection]:
        """A copy of the small tables, free to be changed, with the file attached as `history`. Creates nothing."""
        with self.explaining("read"), self._opened(writes=False) as db:
            run(db, "working_copy")
            run(db, "changes")
            yield db

    @contextmanager
    def writing(self, expected_bytes: int = 0) -> Iterator[DuckDBPyConnection]:
        """The file at the current format, in a transaction that the caller commits."""
        with self.explaining("write"):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            _require_room(self.path, expected_bytes)
        with self.explaining("write"), self._opened(writes=True) as db:
            db.begin()
            run(db, "changes")
            run(db, "user_views")
            yield db

    @contextmanager
    def replacing(self, db: DuckDBPyConnection, name: str) -> Iterator[None]:
        """Attaches a new file under `name`, and puts it in the history's place once it is whole."""
        draft = self.beside("new")
        try:
            db.execute(f"ATTACH {quoted(draft)} AS {name} (TYPE duckdb, STORAGE_VERSION 'v1.0.0')")  # for DuckDB 1.x
            if self.exists:
                draft.chmod(self.path.stat().st_mode)
            yield
            db.execute(f"CHECKPOINT {name}")
            db.execute(f"USE memory; DETACH {name}; DETACH DATABASE IF EXISTS history")
            self._remove("wal")  # It would be replayed into the new file.
            draft.replace(self.path)
        finally:
            self._remove(*_DRAFT)

    @contextmanager
    def explaining(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (OSError, duckdb.Error) as fault:
            advice = (
                "The file is damaged or cut short. Restore it from a backup, or move it away and backfill."
                if any(sign in str(fault) for sign in _DAMAGE_SIGNS)
                else "Check that the disk has room and that this user may write to the file and its folder."
            )
            raise HistoryError(f"Can't {verb} the history {self.path}: {_first_line(fault)}. {advice}") from fault

    @contextmanager
    def _opened(self, *, writes: bool) -> Iterator[DuckDBPyConnection]:
        # A notebook that outlasted one wait will outlast the next, so a run waits for it only once.
        patience = stop_after_delay(0 if self._was_held else self._wait_seconds)
        retrying = Retrying(
            retry=retry_if_exception_type(HistoryHeldError), stop=patience, wait=wait_random(0.02, 0.1), reraise=True
        )
        try:
            db, locks = retrying(self._open, writes)
        except HistoryHeldError:
            self._was_held = True
            raise
        self._was_held = False
        with locks, db:
            yield db

    def _open(self, writes: bool) -> tuple[DuckDBPyConnection, ExitStack]:
        with ExitStack() as locks:
            if not _THREAD_LOCK.acquire(timeout=self._wait_seconds):
                raise self._held("another thread is using it")
            locks.callback(_THREAD_LOCK.release)
            db = locks.enter_context(duckdb.connect(config=dict(_CONFIG)))
            db.execute("SET enable_progress_bar = false")
            # Opening a file for writing can change it, so it is only read until it is known to be ours.
            version = self._attach(db, read_only=True) if self.exists else 0
            if writes or 0 < version < len(migrations.STEPS):
                db.execute("USE memory; DETACH DATABASE IF EXISTS history")
                self._take_turn(locks)
                if not self.exists:
                    with self.replacing(db, "blank"):
                        pass
                self._attach(db, read_only=False)
            elif version == 0:
                db.execute("USE memory; DETACH DATABASE IF EXISTS history; ATTACH ':memory:' AS history; USE history")
            migrations.migrate(db, self._warehouse)
            if 0 < version < len(migrations.STEPS):
                self._rewrite(db)
            return db, locks.pop_all()

    def _rewrite(self, db: DuckDBPyConnection) -> None:
        """What a migration removed, such as a password in a comment, stays in the file's free blocks until then."""
        if shutil.disk_usage(self.path.parent).free > _SPARE_BYTES + self.path.stat().st_size:
            db.execute("CHECKPOINT history")
            with self.replacing(db, "rewritten"):
                db.execute("COPY FROM DATABASE history TO rewritten")
            self._attach(db, read_only=False)

    def _take_turn(self, locks: ExitStack) -> None:
        """DuckDB's own lock can't guard a file that is being created, or replaced by `prune`."""
        try:
            locks.enter_context(FileLock(self.beside("lock"), blocking=False))
        except Timeout:
            raise self._held("another run is writing to it") from None
        self._remove(*_DRAFT)  # Left by a run that was killed.

    def _remove(self, *suffixes: str) -> None:
        for suffix in suffixes:
            self.beside(suffix).unlink(missing_ok=True)

    def _attach(self, db: DuckDBPyConnection, *, read_only: bool) -> int:
        elsewhere = "It was left as it is. Point the catalog's `history` at another file."
        try:
            db.execute(f"ATTACH {quoted(self.path)} AS history (TYPE duckdb, READ_ONLY {read_only}); USE history")
        except duckdb.Error as fault:
            if any(sign in str(fault) for sign in _HELD_SIGNS):
                raise self._held(re.split(r"\. (See also|However)", _first_line(fault))[0]) from None
            if "not a valid DuckDB database" not in str(fault):
                raise
            raise HistoryError(f"{self.path} is not an aavalid history, nor any DuckDB file. {elsewhere}") from None
        version = migrations.format_version(db)
        if version is None:
            raise HistoryError(f"{self.path} is not an aavalid history: it holds other tables. {elsewhere}")
        if version > len(migrations.STEPS):
            raise HistoryError(
                f"{self.path} was written by a newer aavalid (format {version}; this one knows formats up to "
                f"{len(migrations.STEPS)}). Upgrade aavalid, or point the catalog's `history` at another file."
            )
        return version

    def _held(self, detail: str) -> HistoryHeldError:
        return HistoryHeldError(
            f"The history {self.path} was still in use after {self._wait_seconds:g} s ({detail}). "
            "Close the notebook or program that has it open."
        )


def _require_room(path: Path, expected_bytes: int) -> None:
    """DuckDB rewrites some blocks in place, and one that a full disk or a size limit cuts short ruins the file."""
    needed = _SPARE_BYTES + 2 * expected_bytes  # Once in the log, and once in the file.
    room = shutil.disk_usage(path.parent).free
    if sys.platform != "win32" and (limit := resource.getrlimit(resource.RLIMIT_FSIZE)[0]) != resource.RLIM_INFINITY:
        room = min(room, limit - (path.stat().st_size if path.exists() else 0))
    if room < needed:
        raise OSError(f"it needs {needed / 1e6:,.0f} MB of space, and has {max(room, 0) / 1e6:,.0f} MB")


def _first_line(fault: Exception) -> str:
    return str(fault).partition("\n")[0].rstrip(".")
