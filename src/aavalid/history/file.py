"""Opens a history file on a local disk. It waits for other runs, and refuses a file that is not a history."""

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
from aavalid.history.probing import InUseError, attach, flaw_of
from aavalid.history.queries import make_views, run_sql
from aavalid.history.tables import attach_new, connect, is_index
from aavalid.storage.folder import StorageError
from aavalid.storage.location import Location

if sys.platform != "win32":
    import resource

_SPARE_BYTES = 4_000_000
_DRAFT = ("new", "new.wal")
# DuckDB's lock belongs to the process, and the first thread to close the file would drop it for all.
_THREAD_LOCK = threading.Lock()
_ELSEWHERE = "It was left as it is. Point the catalog's `history` at another file."


class HistoryError(AavalidError):
    """The history can't be read or written."""


class HistoryHeldError(HistoryError):
    """Another program kept the file open for longer than a run waits."""


class HistoryDamagedError(HistoryError):
    """DuckDB can't make sense of the file's bytes."""


@contextmanager
def explaining(verb: str, history: Location) -> Iterator[None]:
    """Turns the faults of a disk, a bucket and DuckDB into a HistoryError."""
    try:
        yield
    except StorageError as fault:
        raise HistoryError(str(fault)) from None
    except InUseError:
        raise HistoryHeldError(f"The history {history} is in use by a run or a notebook. Try again.") from None
    except (OSError, duckdb.Error) as fault:
        raise HistoryError(
            f"Can't {verb} the history {history}: {_first_line(fault)}. Check that the disk has room and that this "
            "user may write to the file and its folder."
        ) from fault


@contextmanager
def noticing_damage(file: Path, history: Location) -> Iterator[None]:
    """If DuckDB fails, tests whether the file is to blame. The block must close its own connection to it."""
    try:
        yield
    except duckdb.Error as fault:
        match flaw_of(file) if file.exists() else None:
            case "not_duckdb":
                raise HistoryDamagedError(
                    f"{history} is not an aavalid history, nor any DuckDB file. {_ELSEWHERE}"
                ) from None
            case "other_version":
                raise HistoryError(
                    f"DuckDB {duckdb.__version__} can't open {history}, which another version wrote: "
                    f"{_first_line(fault)}. Upgrade DuckDB, or point the catalog's `history` at another file."
                ) from fault
            case "damaged":
                raise HistoryDamagedError(
                    f"Can't read the history {history}: {_first_line(fault)}. The file is damaged or cut short. If it "
                    "has a last good copy, the next run restores that. Otherwise, move it away and backfill."
                ) from fault
        raise


class HistoryFile:
    def __init__(self, path: Path, wait_seconds: float, warehouse: SecretStr, shown_as: Location | None = None) -> None:
        """`shown_as` is what messages call the file, if it is a working copy."""
        self.path = path.resolve()  # Symbolic links to one file must share its lock.
        self._wait_seconds = wait_seconds
        self._warehouse = warehouse  # Its dialect says what a comment is, in SQL that an older format stored.
        self._shown_as = shown_as or self.path
        self._was_held = False

    def beside(self, suffix: str) -> Path:
        return self.path.with_name(f"{self.path.name}.{suffix}")

    @property
    def exists(self) -> bool:
        return self.path.exists() and self.path.stat().st_size > 0

    @contextmanager
    def attached(self, verb: str = "read") -> Iterator[DuckDBPyConnection]:
        """The file at the current format, attached as `history`, to be read. Where there is none, an empty history."""
        with explaining(verb, self._shown_as), self._opened(writes=False) as db:
            yield db

    @contextmanager
    def reading(self) -> Iterator[DuckDBPyConnection]:
        """Like `attached`, with an in-memory copy of the small tables, which the caller may change."""
        with self.attached() as db:
            run_sql(db, "working_copy")
            run_sql(db, "changes")
            yield db

    @contextmanager
    def writing(self, expected_bytes: int = 0) -> Iterator[DuckDBPyConnection]:
        """The file at the current format, in a transaction that the caller commits."""
        with explaining("write", self._shown_as):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            require_room(self.path, 2 * expected_bytes)  # Once in the log, and once in the file.
            with self._opened(writes=True) as db:
                db.begin()
                make_views(db)
                yield db

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other runs from writing, without opening the file."""
        with ExitStack() as locks:
            self._retrying()(self._take_write_lock, locks)
            yield

    @contextmanager
    def replacing(self, db: DuckDBPyConnection, name: str) -> Iterator[None]:
        """Attaches a new file under `name`, and puts it in the history's place once it is whole."""
        draft = self.beside("new")
        try:
            attach_new(db, draft, name)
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
    def _opened(self, *, writes: bool) -> Iterator[DuckDBPyConnection]:
        try:
            db, locks = self._retrying()(self._open, writes)
        except HistoryHeldError:
            self._was_held = True
            raise
        self._was_held = False
        with locks:
            yield db

    def _retrying(self) -> Retrying:
        # A program that held the file through one wait is likely to hold it still, so a run waits only once.
        stop = stop_after_delay(0 if self._was_held else self._wait_seconds)
        return Retrying(
            retry=retry_if_exception_type(HistoryHeldError), stop=stop, wait=wait_random(0.02, 0.1), reraise=True
        )

    def _open(self, writes: bool) -> tuple[DuckDBPyConnection, ExitStack]:
        with ExitStack() as locks:
            if not _THREAD_LOCK.acquire(timeout=self._wait_seconds):
                raise self._held_error("another thread is using it")
            locks.callback(_THREAD_LOCK.release)
            locks.enter_context(noticing_damage(self.path, self._shown_as))
            db = locks.enter_context(connect())
            # Opening a file for writing can change it, so it is only read until it is known to be ours.
            version = self._attach(db, read_only=True) if self.exists else 0
            if writes := writes or 0 < version < len(migrations.STEPS):
                db.execute("USE memory; DETACH DATABASE IF EXISTS history")
                self._take_write_lock(locks)
                if not self.exists:
                    with self.replacing(db, "blank"):
                        pass
                self._attach(db, read_only=False)
            elif version == 0:
                db.execute("USE memory; DETACH DATABASE IF EXISTS history; ATTACH ':memory:' AS history; USE history")
            migrations.migrate(db, self._warehouse)
            if writes and migrations.needs_rewrite(db):
                self._rewrite(db)
            return db, locks.pop_all()

    def _rewrite(self, db: DuckDBPyConnection) -> None:
        """Copies the file, since its free blocks keep what a migration removed, such as a password in a comment."""
        if shutil.disk_usage(self.path.parent).free > _SPARE_BYTES + self.path.stat().st_size:
            db.execute("CHECKPOINT history")
            with self.replacing(db, "rewritten"):
                db.execute("COPY FROM DATABASE history TO rewritten")
                db.execute("UPDATE rewritten.aavalid_format SET needs_rewrite = false")
            self._attach(db, read_only=False)

    def _take_write_lock(self, locks: ExitStack) -> None:
        """DuckDB's own lock can't guard a file that is being created or replaced."""
        try:
            locks.enter_context(FileLock(self.beside("lock"), blocking=False))
        except Timeout:
            raise self._held_error("another run is writing to it") from None
        self._remove(*_DRAFT)  # Left by a run that was killed.

    def _remove(self, *suffixes: str) -> None:
        for suffix in suffixes:
            self.beside(suffix).unlink(missing_ok=True)

    def _attach(self, db: DuckDBPyConnection, *, read_only: bool) -> int:
        try:
            attach(db, self.path, "history", read_only=read_only)
        except InUseError as fault:  # DuckDB's first sentence names the program.
            raise self._held_error(_first_line(fault).partition(". ")[0]) from None
        db.execute("USE history")
        version = known_format(db, self._shown_as)
        if is_index(db, "history"):
            raise HistoryError(
                f"{self._shown_as} is only the index of a history, whose details and draws are in other files. "
                "`aavalid copy-history FROM TO` makes a whole file of the history that it came from."
            )
        return version

    def _held_error(self, detail: str) -> HistoryHeldError:
        return HistoryHeldError(
            f"The history {self._shown_as} was still in use after {self._wait_seconds:g} s ({detail}). "
            "Close the notebook or program that has it open."
        )


def known_format(db: DuckDBPyConnection, history: Location) -> int:
    """The format of the database in use, or 0 if it is empty. Refuses one that isn't ours, or is too new."""
    version = migrations.format_version(db)
    if version is None:
        raise HistoryError(f"{history} is not an aavalid history: it holds other tables. {_ELSEWHERE}")
    if version > len(migrations.STEPS):
        raise HistoryError(
            f"{history} was written by a newer aavalid (format {version}; this one knows formats up to "
            f"{len(migrations.STEPS)}). Upgrade aavalid, or point the catalog's `history` at another file."
        )
    return version


def require_room(path: Path, more_bytes: int) -> None:
    """DuckDB rewrites some blocks in place, and one that a full disk or a size limit cuts short ruins the file."""
    needed = _SPARE_BYTES + more_bytes
    room = shutil.disk_usage(path.parent).free
    if sys.platform != "win32" and (limit := resource.getrlimit(resource.RLIMIT_FSIZE)[0]) != resource.RLIM_INFINITY:
        room = min(room, limit - (path.stat().st_size if path.exists() else 0))
    if room < needed:
        raise OSError(f"it needs {needed / 1e6:,.0f} MB of space, and has {max(room, 0) / 1e6:,.0f} MB")


def _first_line(fault: Exception) -> str:
    return str(fault).partition("\n")[0].rstrip(".")
