"""The folder that DuckDB spills to. Spilled rows hold IDs, so it is private, and doesn't outlast its run."""

import os
import re
import shutil
import tempfile
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

_PREFIX = "aavalid-spill-"
_LOCK = threading.Lock()


def spill_folder() -> str:
    """One per process, as DuckDB wants the same settings on all connections. Those of killed runs are removed."""
    with _LOCK:
        for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
            with suppress(OSError):  # it is another user's, or its run has just removed it
                if _is_abandoned(folder):
                    shutil.rmtree(folder)
        return _own_folder().name


@cache
def _own_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix=f"{_PREFIX}{os.getpid()}-", ignore_cleanup_errors=True)


def _is_abandoned(folder: Path) -> bool:
    owner = re.match(rf"{_PREFIX}(\d+)-", folder.name)
    return owner is not None and not psutil.pid_exists(int(owner[1]))
