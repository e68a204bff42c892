"""The history, as the flows use it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from aavalid.history.batches import spool, to_batch
from aavalid.history.definitions import definition_of
from aavalid.history.experiments import with_new_findings
from aavalid.history.file import HistoryError, HistoryHeldError, explaining
from aavalid.history.home import Home, Pruned, T
from aavalid.history.ledger import Ledger
from aavalid.history.listings import record_listings
from aavalid.history.on_disk import DiskHome
from aavalid.history.queries import run_sql
from aavalid.history.reading import failed_reruns, nights_until, results_at, stored_results
from aavalid.history.series import take_snapshot
from aavalid.history.snapshot import Snapshot
from aavalid.model.catalog import Catalog, Metric
from aavalid.model.experiment_results import ExperimentResult
from aavalid.model.remedies import Remedy
from aavalid.model.results import Result
from aavalid.model.series import SeriesKey
from aavalid.model.tracked import TrackedResult
from aavalid.storage.folder import BusyError
from aavalid.storage.location import is_on_disk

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
        if is_on_disk(catalog.history):
            self.home = DiskHome(catalog.history, catalog, may_start_anew)
        else:
            from aavalid.history.in_bucket import BucketHome  # A bucket's client is slow to import.

            self.home = BucketHome(catalog.history, catalog, may_start_anew)

    @property
    def notices(self) -> list[str]:
        """Warnings for the user."""
        return list(dict.fromkeys(self.home.notices))

    def exists(self) -> bool:
        return self.home.exists()

    def require_reachable(self) -> None:
        """Raises HistoryError if the history can't be reached, or has been lost. Having none yet is no error."""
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
        """In order of date, with no draws. Segments come with their metric."""
        with self.reading() as ledger:
            nights = nights_until(ledger, metric_names, max(dates, default=date.min))
            positions = np.flatnonzero(pc.is_in(nights["as_of"], pa.array(list(dates), pa.date32())).to_numpy())
            return sorted(results_at(ledger, nights, positions.tolist()).values(), key=lambda result: result.night)

    def checked(self, dates: Collection[date]) -> set[tuple[str, date]]:
        """The metrics and dates that have, at every split, a result that is neither an error nor suspect."""
        with self.reading() as ledger:
            found = run_sql(ledger.db, "checked", dates=list(dates)).fetchall()
        wanted = {name: _split_labels(metric) for name, metric in self._catalog.metrics.items()}
        return {(name, day) for name, day, splits in found if name in wanted and wanted[name] <= set(splits)}

    def changed_metrics(self) -> list[str]:
        """Those that are new, or that differ from their newest stored result in definition, splits or segments."""
        with self.reading() as ledger:
            rows = run_sql(ledger.db, "newest_definitions").fetchall()
        stored = {(name, split): (fingerprint, set(columns.split(","))) for name, split, fingerprint, columns in rows}

        def is_changed(name: str, metric: Metric) -> bool:
            fingerprint = definition_of(self._catalog, name).fingerprint
            newest = [stored.get((name, label), (None, set())) for label in _split_labels(metric)]
            return any(old != fingerprint or not set(metric.segments) <= segments for old, segments in newest)

        return [name for name, metric in self._catalog.metrics.items() if is_changed(name, metric)]

    def last_remedies(self, metric_names: Iterable[str], as_of: date) -> dict[SeriesKey, tuple[Remedy, ...]]:
        """For each episode that is open before that date, the remedies of the last night that had any.

        They only rank and speed up tonight's search, so if the history is held, the run goes on without them.
        """
        wait_seconds = min(self._catalog.history_wait_seconds, _BRIEF_WAIT_SECONDS)
        with suppress(HistoryHeldError), self.reading(wait_seconds) as ledger:
            ever_broken = {name for (name,) in run_sql(ledger.db, "ever_broken").fetchall()}
            if names := [name for name in metric_names if name in ever_broken]:
                rows = run_sql(ledger.db, "open_episodes", metrics=names, before=as_of).fetchall()
                stored = stored_results(ledger, {result_id for result_id, _ in rows})
                return {
                    replace(stored[result_id].key, metric=metric): remedies
                    for result_id, metric in rows
                    if (remedies := stored[result_id].without_peeking().remedies)
                }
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
        return self.home.prune(before) if self.exists() else Pruned(0, 0, 0)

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
        """A lock of this name between runs, on any machine."""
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
    return Stored(_add_and_track(ledger, batch, results), with_new_findings(ledger, experiments))


def _add_and_track(ledger: Ledger, batch: pa.Table, results: Sequence[Result]) -> list[TrackedResult]:
    """Adds the batch of these results, and gives them back, draws included, with what history says of each."""
    if not results:
        ledger.add(batch)  # It may hold experiments.
        return []
    dates = batch["as_of"].unique().to_pylist()
    record_listings(ledger, dates)
    result_ids = ledger.add(batch)
    nights = nights_until(ledger, batch["metric"].unique().to_pylist(), max(dates))
    all_ids = nights["result_id"].to_numpy()
    added = results_at(ledger, nights, np.flatnonzero(all_ids >= result_ids.start).tolist())
    tracked = {all_ids[position]: result for position, result in added.items()}
    failed = failed_reruns(ledger) if len(tracked) < len(results) else {}
    return [
        replace(
            tracked.get(result_id) or failed[result.key, result.as_of],
            p_values=result.p_values,
            differences=result.differences,
        )
        for result_id, result in zip(result_ids, results, strict=True)
    ]


def _split_labels(metric: Metric) -> set[str]:
    return {comparison.label for split in metric.splits for comparison in split.comparisons}
