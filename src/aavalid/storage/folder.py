"""What aavalid needs from a folder, whether that is on a disk or in a bucket."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from aavalid.errors import AavalidError


class StorageError(AavalidError, OSError):
    """A bucket can't be reached, or refuses a request. It is an OSError, as the same fault on a disk is."""


class BusyError(StorageError):
    """Another run held a lock for longer than this one waits."""


class ConflictError(Exception):
    """A conditional write found that another writer had changed or made the object first."""


class Folder(Protocol):
    """A name is a relative path with forward slashes. Reading a file that isn't there raises FileNotFoundError."""

    def verify_writes(self) -> None:
        """Refuses a store in which overlapping runs could overwrite each other."""

    def names(self, subfolder: str = "") -> dict[str, int]:
        """The files that lie directly in the subfolder, with their sizes in bytes."""

    def exists(self, name: str) -> bool:
        """Raises StorageError if the bucket itself is missing."""

    def read(self, name: str) -> bytes: ...

    def read_ranges(self, name: str, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        """Each range is a start and a length."""

    def read_opening(self, name: str, length: int) -> bytes:
        """The first bytes of a file that is not empty."""

    def write(self, name: str, content: bytes) -> None:
        """Writes atomically, and so that the file survives a power cut."""

    def drafts(self) -> AbstractContextManager[Path]:
        """An empty local folder for `publish`. The caller must hold the folder's lock, from `turn`."""

    def publish(self, name: str, draft: Path) -> None:
        """Puts a draft in place in one step, for a browser to read."""

    def delete(self, names: Collection[str]) -> None: ...

    def turn(self, name: str, wait_seconds: float) -> AbstractContextManager[None]:
        """A lock between runs. It is released even if its holder is killed."""
