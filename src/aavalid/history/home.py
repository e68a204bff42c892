"""What a history needs from the place where it is kept. `on_disk.py` and `in_bucket.py` each provide it."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import TypeVar

from duckdb import DuckDBPyConnection

from aavalid.history.archive import BACKUP_SUFFIX, Archive
from aavalid.history.file import HistoryDamagedError, HistoryError
from aavalid.model.catalog import Catalog
from aavalid.storage.folder import Folder
from aavalid.storage.location import Location

T = TypeVar("T")
Transaction = Callable[[DuckDBPyConnection, list[Path]], T]
"""Given an open transaction, and the files of results that wait to be stored."""


@dataclass(frozen=True)
class Pruned:
    draws: int
    """How many were dropped."""
    bytes_before: int
    bytes_after: int


class Home(ABC):
    def __init__(self, location: Location, folder: Folder, catalog: Catalog, may_start_anew: bool) -> None:
        """With `may_start_anew`, an empty history may replace one that is gone, though its last good copy is there."""
        self.location, self.folder = location, folder
        self.notices: list[str] = []
        self._catalog, self._may_start_anew = catalog, may_start_anew
        self._archive = Archive(folder, location.name)
        self._backup = location.name + BACKUP_SUFFIX

    @abstractmethod
    def exists(self) -> bool:
        """Raises HistoryError if the history can't be reached, or is gone while its last good copy remains."""

    @abstractmethod
    def reading(self, wait_seconds: float | None = None) -> AbstractContextManager[DuckDBPyConnection]:
        """A copy of the small tables that the caller may change, with the history attached as `history`."""

    @abstractmethod
    def update(self, change: Transaction[T], expected_bytes: int = 0) -> T:
        """Commits a change. It is applied again after a conflict with another run, or after a restore."""

    @abstractmethod
    def prune(self, before: date) -> Pruned:
        """Drops the draws of earlier dates from the history and its last good copy, and gives their space back."""

    @abstractmethod
    def back_up(self) -> None:
        """Makes a sound history the last good copy, and replaces a damaged one by that copy."""

    def archived(self, result_ids: Collection[int]) -> dict[int, str]:
        """The details of results that the attached history's own table doesn't hold."""
        return {}

    def waiting(self) -> list[Path]:
        return []

    def _gone_error(self) -> HistoryError:
        backup = self.location.parent / self._backup
        return HistoryError(
            f"The history {self.location} is gone, but its last good copy is there. To restore it, run "
            f"`{shlex.join(['aavalid', 'copy-history', str(backup), str(self.location)])}`. To start again with an "
            "empty history, which replaces that copy, run once with --new-history."
        )

    def _empty_error(self) -> HistoryDamagedError:
        return HistoryDamagedError(
            f"The history {self.location} is empty. If it has a last good copy, the next run restores that."
        )

    def _name_for_damaged(self) -> str:
        return f"{self.location.name}.damaged-{datetime.now(UTC):%Y%m%dT%H%M%S}"

    def _note_restored(self, damaged_name: str, newest: date | None) -> None:
        self.notices.append(
            f"The history {self.location} was damaged, so its last good copy, whose newest night is {newest}, took "
            f"its place. `aavalid backfill` checks any night since. The damaged file is kept as {damaged_name}."
        )
