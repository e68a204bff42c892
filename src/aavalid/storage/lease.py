"""A lock in a bucket. Its holder rewrites it every few seconds, so a lock that stops changing has lost its holder.

A waiting run times that silence on its own clock, so the machines' clocks need not agree.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Protocol
from uuid import uuid4

from aavalid.storage.folder import BusyError, ConflictError, Folder, StorageError

if TYPE_CHECKING:
    from obstore import UpdateVersion

HEARTBEAT_SECONDS = 3.0
SILENCE_SECONDS = 20.0
POLL_SECONDS = 0.5


class _Bucket(Folder, Protocol):
    def read_version(self, name: str) -> tuple[bytes, "UpdateVersion"]: ...

    def write_if(self, name: str, content: bytes, expected: "UpdateVersion | None") -> "UpdateVersion": ...


class Lease:
    def __init__(self, bucket: _Bucket, name: str) -> None:
        self._bucket, self._name = bucket, name
        self._token = uuid4().hex.encode()

    @contextmanager
    def held(self, wait_seconds: float) -> Iterator[None]:
        self._take(max(wait_seconds, 2 * SILENCE_SECONDS))
        done = threading.Event()
        heartbeat = threading.Thread(target=self._keep_alive, args=[done], daemon=True)
        heartbeat.start()
        try:
            yield
        finally:
            done.set()
            heartbeat.join()
            with suppress(StorageError):  # The next run takes it over after the silence.
                if self._read()[0]:
                    self._bucket.delete([self._name])

    def _take(self, wait_seconds: float) -> None:
        started = changed = time.monotonic()
        seen = None
        while time.monotonic() - started < wait_seconds:
            is_ours, version = self._read()
            if is_ours:  # An earlier write succeeded, though its answer was lost.
                return
            if version != seen:
                seen, changed = version, time.monotonic()
            if version is None or time.monotonic() - changed > SILENCE_SECONDS:
                with suppress(ConflictError):
                    self._write(version)
                    return
            time.sleep(POLL_SECONDS)
        raise BusyError(f"another run still held {self._name} after {wait_seconds:g} s")

    def _keep_alive(self, done: threading.Event) -> None:
        while not done.wait(HEARTBEAT_SECONDS):
            with suppress(StorageError, ConflictError):  # Several beats may be missed before anyone takes over.
                is_ours, version = self._read()
                if is_ours:
                    self._write(version)

    def _read(self) -> tuple[bool, "UpdateVersion | None"]:
        try:
            content, version = self._bucket.read_version(self._name)
        except FileNotFoundError:
            return False, None
        return content.startswith(self._token), version

    def _write(self, expected: "UpdateVersion | None") -> None:
        """The content is new each time, since S3 derives an object's version from it."""
        self._bucket.write_if(self._name, self._token + uuid4().hex.encode(), expected)
