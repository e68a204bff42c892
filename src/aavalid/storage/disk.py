"""A folder on a local disk."""

import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from aavalid.storage.folder import BusyError

_DRAFTS = ".aavalid-draft"


class DiskFolder:
    def __init__(self, path: Path) -> None:
        self._path = path

    def verify_writes(self) -> None:
        """Runs on one disk take turns through file locks, so there is nothing to test."""

    def names(self, subfolder: str = "") -> dict[str, int]:
        sizes = {}
        for file in (self._path / subfolder).glob("*"):
            try:
                if file.is_file():
                    sizes[file.relative_to(self._path).as_posix()] = file.stat().st_size
            except FileNotFoundError:  # Another run has just removed it.
                continue
        return sizes

    def exists(self, name: str) -> bool:
        return (self._path / name).exists()

    def read(self, name: str) -> bytes:
        return (self._path / name).read_bytes()

    def read_ranges(self, name: str, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        pieces = []
        with (self._path / name).open("rb") as file:
            for start, length in ranges:
                file.seek(start)
                pieces.append(file.read(length))
        return pieces

    def read_opening(self, name: str, length: int) -> bytes:
        return self.read_ranges(name, [(0, length)])[0]

    def write(self, name: str, content: bytes) -> None:
        target = self._path / name
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f"{target.name}.draft")
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    @contextmanager
    def drafts(self) -> Iterator[Path]:
        """It lies inside the folder, since a file can be moved in one step only within a disk."""
        drafts = self._path / _DRAFTS
        shutil.rmtree(drafts, ignore_errors=True)  # Left by a run that was killed.
        try:
            drafts.mkdir()
            yield drafts
        finally:
            shutil.rmtree(drafts, ignore_errors=True)

    def publish(self, name: str, draft: Path) -> None:
        (self._path / name).parent.mkdir(exist_ok=True)
        draft.replace(self._path / name)

    def delete(self, names: Collection[str]) -> None:
        for name in names:
            (self._path / name).unlink(missing_ok=True)

    @contextmanager
    def turn(self, name: str, wait_seconds: float) -> Iterator[None]:
        self._path.mkdir(parents=True, exist_ok=True)
        with ExitStack() as held:
            try:
                held.enter_context(FileLock(self._path / name, timeout=wait_seconds))
            except Timeout:
                raise BusyError(f"another run still held {name} after {wait_seconds:g} s") from None
            yield
