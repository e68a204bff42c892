"""How large objects get past Prefect."""

from typing import Generic, TypeVar

Contents = TypeVar("Contents")


class Parcel(Generic[Contents]):
    """A task's argument or result that can be taken out once.

    Prefect walks through lists, dataclasses and models, and its contexts and states outlive the task. It doesn't look
    into a plain object, and an emptied one holds no memory.
    """

    def __init__(self, contents: Contents) -> None:
        self._contents = [contents]

    def take(self) -> Contents:
        return self._contents.pop()
