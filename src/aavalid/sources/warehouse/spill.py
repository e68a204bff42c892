"""The folder that DuckDB spills to. Spilled rows hold IDs, so it is private, and doesn't outlast its run.

A run holds a lock beside its folder. A process ID would not show that a run is alive, as containers reuse them.
"""

import atexit
import os
import secrets
import shutil
import tempfile
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import BaseFileLock, FileLock

_PREFIX = "aavalid-spill-"
_LONGEST_RUN_SECONDS = 2 * 86_400
_LOCK = threading.Lock()


def spill_folder() -> str:
    """One per process, as DuckDB wants the same settings on all connections. Those of killed runs are removed."""
    with _LOCK:
        own = _own_folder()
        for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
            with suppress(OSError):  # its run is alive
                if folder != own and folder.is_dir() and os.access(folder, os.W_OK) and _can_tell(folder):
                    _remove(folder, _locked(folder))
        return str(own)


@cache
def _own_folder() -> Path:
    folder = Path(tempfile.gettempdir(), _PREFIX + secrets.token_hex(8))
    atexit.register(_remove, folder, _locked(folder))
    folder.mkdir(mode=0o700)
    return folder


def _can_tell(folder: Path) -> bool:
    """With no lock to try, only age shows that a folder's run is over."""
    return Path(f"{folder}.lock").exists() or time.time() - folder.stat().st_mtime > _LONGEST_RUN_SECONDS


def _locked(folder: Path) -> BaseFileLock:
    lock = FileLock(f"{folder}.lock", thread_local=False)
    lock.acquire(blocking=False)
    return lock


def _remove(folder: Path, lock: BaseFileLock) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    lock.release()
    Path(lock.lock_file).unlink(missing_ok=True)
