"""Wraps large objects, so that Prefect neither searches through them nor keeps them in memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

Contents = TypeVar("Contents")


class Payload(Generic[Contents]):
    """A task's argument or result.

    Prefect walks through lists, dataclasses and models, and its contexts and states outlive the task. It doesn't look
    into a plain object, and a released one holds no memory.
    """

    def __init__(self, contents: Contents) -> None:
        self.contents = contents

    def release(self) -> None:
        vars(self).pop("contents", None)

    @contextmanager
    def used(self) -> Iterator[Contents]:
        """Releases the contents only on success, since Prefect gives a retry the same arguments."""
        yield self.contents
        self.release()

    def take(self) -> Contents:
        """For a task's result."""
        with self.used() as contents:
            return contents
