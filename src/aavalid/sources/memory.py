"""The one limit on the memory that a source's rows may take."""

from contextlib import suppress
from pathlib import Path

import psutil

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def memory_limit_bytes() -> int:
    """Half of what is free, on the machine or in its container. The other half is for the simulation."""
    free = int(psutil.virtual_memory().available)
    with suppress(OSError, ValueError):  # outside a container, or in one with no limit
        free = min(free, int(_CONTAINER_LIMIT.read_text()) - int(psutil.Process().memory_info().rss))
    return free // 2
