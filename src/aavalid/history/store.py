"""The history, as the flows use it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

import pyarrow as pa
from duckdb import DuckDBPyConnection

from aavalid.history import lookups
from aavalid.history.batches import spool, to_batch
from aavalid.history.experiments import with_new_findings
from aavalid.history.file import HistoryError, HistoryHeldError, explaining
from aavalid.history.home import Home, T
from aavalid.history.ledger import Ledger
from aavalid.history.on_disk import DiskHome
from aavalid.history.pruning import Pruned
from aavalid.history.series import take_snapshot
from aavalid.history.snapshot import Snapshot
from aavalid.model.catalog import Catalog
from aavalid.model.experiment_results import ExperimentResult
from aavalid.model.remedies import Remedy
from aavalid.model.results import Result
from aavalid.model.series import SeriesKey
from aavalid.model.tracked import TrackedResult
from aavalid.storage.folder import BusyError

_BRIEF_WAIT_SECONDS = 3


@dataclass(frozen=True)
class Stored:
    results: list[TrackedResult]
    """As given, with their changes filled in, unless the file was held so that it couldn't even be read."""
    flagged_experiments: list[ExperimentResult] = field(default_factory=list)
    spooled: Path | None = None
    """Where the results wait for the next run, if the file was held."""


class History:
    """Each call sees the history as it is at that moment, and holds nothing open afterwards."""

    def __init__(self, catalog: Catalog, *, may_start_anew: bool = False) -> None:
        self._catalog = catalog
        self.home: Home
        if isinstance(catalog.history, Path):
            self.home = DiskHome(catalog.history, catalog, may_start_anew)
        else:
            from aavalid.history.in_bucket import BucketHome  # A bucket's client is slow to import.

            self.home = BucketHome(catalog.history, catalog, may_start_anew)

    @property
    def notices(self) -> list[str]:
        """What the user should hear of, though it stopped nothing."""
        return list(dict.fromkeys(self.home.notices))

    def exists(self) -> bool:
        return self.home.exists()

    def require_reachable(self) -> None:
        """For a command that can do without a history, but must not take one that is out of reach or gone for none."""
        self.home.exists()

    def verify(self) -> None:
        """Refuses a history that can't be reached, isn't ours, or is too new, before any work is spent on it."""
        with suppress(HistoryHeldError), self.home.reading(wait_seconds=0):
            pass

    def back_up(self) -> None:
        """Verifies the history and makes it the last good copy. If it is damaged, that copy takes its place."""
        self.home.back_up()

    def store(self, results: Sequence[Result], experiments: Sequence[ExperimentResult] = ()) -> Stored:
        """Stores any results that were waiting, then these, in one transaction."""
        batch = to_batch(self._catalog, results, experiments)
        try:
            return self.update(lambda ledger: _add(ledger, batch, results, experiments), batch.nbytes)
        except HistoryHeldError:
            stored = Stored([TrackedResult.of(result) for result in results])
            with suppress(HistoryHeldError):
                stored = self.trial(results, experiments)
            with explaining("keep results beside", self.home.location):
                return replace(stored, spooled=spool(Path(f"{self.home.location}.waiting"), batch))

    def trial(self, results: Sequence[Result], experiments: Sequence[ExperimentResult] = ()) -> Stored:
        """What `store` would return, with nothing stored."""
        with self.reading() as ledger:
            return _add(ledger, to_batch(self._catalog, results, experiments), results, experiments)

    def preview(self, results: Sequence[Result]) -> list[TrackedResult]:
        return self.trial(results).results

    def results(self, dates: Collection[date], metric_names: Iterable[str]) -> list[TrackedResult]:
        with self.reading() as ledger:
            return lookups.results_on(ledger, dates, metric_names)

    def checked(self, dates: Collection[date]) -> set[tuple[str, date]]:
        with self.reading() as ledger:
            return lookups.checked(ledger, dates)

    def changed_metrics(self) -> list[str]:
        with self.reading() as ledger:
            return lookups.changed_metrics(ledger)

    def last_remedies(self, metric_names: Iterable[str], as_of: date) -> dict[SeriesKey, tuple[Remedy, ...]]:
        """They only rank and speed up tonight's, which is not worth a long wait. So a held history gives none."""
        wait_seconds = min(self._catalog.history_wait_seconds, _BRIEF_WAIT_SECONDS)
        with suppress(HistoryHeldError), self.reading(wait_seconds) as ledger:
            return lookups.last_remedies(ledger, metric_names, as_of)
        return {}

    def fingerprints(self) -> set[tuple[str, str]]:
        """Each stored metric, with the fingerprint of its newest result."""
        with self.reading() as ledger:
            query = "SELECT metric, arg_max(fingerprint, as_of) FROM summaries GROUP BY metric"
            return set(ledger.db.execute(query).fetchall())

    def snapshot(self, as_of: date | None = None) -> Snapshot:
        """History up to a date; by default, up to the newest one stored."""
        with self.reading() as ledger:
            return take_snapshot(ledger, as_of)

    def prune(self, before: date) -> Pruned:
        """Drops the draws of earlier dates, and keeps every summary."""
        return self.home.prune(before)

    @contextmanager
    def reading(self, wait_seconds: float | None = None) -> Iterator[Ledger]:
        """Changes to this ledger are not stored."""
        with self.home.reading(wait_seconds) as db:
            yield self._ledger(db, self.home.waiting(), saves=False)

    def update(self, change: Callable[[Ledger], T], expected_bytes: int = 0) -> T:
        """One transaction. `change` is called again if another run commits first, so it may alter only the ledger."""
        return self.home.update(lambda db, waiting: change(self._ledger(db, waiting, saves=True)), expected_bytes)

    @contextmanager
    def turn(self, name: str, wait_seconds: float) -> Iterator[None]:
        """Only one run at a time, on any machine, has the turn of this name."""
        with ExitStack() as held:
            with explaining("write", self.home.location):
                try:
                    held.enter_context(self.home.folder.turn(f"{self.home.location.name}.{name}.lock", wait_seconds))
                except BusyError:
                    raise HistoryError(f"Another run is still busy with the {name}.") from None
            yield

    def _ledger(self, db: DuckDBPyConnection, waiting: list[Path], *, saves: bool) -> Ledger:
        ledger = Ledger(db, self._catalog, saves=saves, archived=self.home.archived)
        for path in waiting:
            ledger.add_spooled(path)
        return ledger


def _add(ledger: Ledger, batch: pa.Table, results: Sequence[Result], experiments: Sequence[ExperimentResult]) -> Stored:
    return Stored(lookups.add_and_track(ledger, batch, results), with_new_findings(ledger, experiments))
