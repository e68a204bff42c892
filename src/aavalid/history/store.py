"""The history, as the flows use it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc
from filelock import FileLock, Timeout

from aavalid.history.batches import spool, spooled, to_batch
from aavalid.history.file import HistoryError, HistoryFile, HistoryHeldError
from aavalid.history.ledger import Ledger
from aavalid.history.listings import listings_of, record_listings
from aavalid.history.pruning import Pruned, prune
from aavalid.history.queries import fetch_table, run
from aavalid.history.reading import as_failed_rerun, nights, to_results
from aavalid.history.series import take_snapshot
from aavalid.history.snapshot import Snapshot
from aavalid.model.catalog import Catalog
from aavalid.model.remedies import Remedy
from aavalid.model.results import Result
from aavalid.model.series import SeriesKey
from aavalid.model.tracked import TrackedResult

_BRIEF_WAIT_SECONDS = 3
_LONGEST_DAYS = 100_000  # longer than any history, and within the range of dates

T = TypeVar("T")


@dataclass(frozen=True)
class Stored:
    results: list[TrackedResult]
    """As given, with their changes filled in, unless the file was held so that it couldn't even be read."""
    spooled: Path | None = None
    """Where the results wait for the next run, if the file was held."""


class History:
    """Each call opens the file, waiting for it if need be, and closes it again."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.file = self._file_waiting(catalog.history_wait_seconds)
        self._spool = self.file.beside("waiting")

    def verify(self) -> None:
        """Refuses a file that isn't ours, or is too new, before any work is spent on it."""
        with suppress(HistoryHeldError), self._file_waiting(0).reading():
            pass

    def store(self, results: Sequence[Result]) -> Stored:
        """Stores any results that were waiting, then these, in one transaction."""
        batch = to_batch(self._catalog, results)
        try:
            with self.writing(batch.nbytes) as ledger:
                if results:
                    record_listings(ledger, batch["as_of"].unique().to_pylist())
                stored = Stored(_add(ledger, batch, results))
                if days := self._catalog.keep_draws_days:
                    run(ledger.db, "expire_draws", days=min(days, _LONGEST_DAYS))
                return stored
        except HistoryHeldError:
            derived = [TrackedResult.of(result) for result in results]
            with suppress(HistoryHeldError):
                derived = self.preview(results)
            with self.file.explaining("keep results beside"):
                return Stored(derived, spool(self._spool, batch))

    def preview(self, results: Sequence[Result]) -> list[TrackedResult]:
        """What `store` would return, with nothing stored."""
        with self.reading() as ledger:
            return _add(ledger, to_batch(self._catalog, results), results)

    def results(self, dates: Collection[date], metric_names: Iterable[str]) -> list[TrackedResult]:
        """In order of date, with no draws. Segments come with their metric."""
        if not dates:
            return []
        with self.reading() as ledger:
            table = nights(ledger, metric_names, min(dates), max(dates))
            rows = table.filter(pc.field("as_of").isin(list(dates))).sort_by("as_of").to_pylist()
            return list(to_results(ledger, rows).values())

    def checked(self, dates: Collection[date]) -> set[tuple[str, date]]:
        """The metrics and dates that have, at every split, a result that is neither an error nor suspect."""
        with self.reading() as ledger:
            found = run(ledger.db, "checked", dates=list(dates)).fetchall()
        listings = listings_of(self._catalog).items()
        wanted = {name: {comparison.label for comparison in listing.comparisons} for name, listing in listings}
        return {(name, day) for name, day, splits in found if name in wanted and wanted[name] <= set(splits)}

    def first_remedies(self, metric_names: Iterable[str], as_of: date) -> dict[SeriesKey, Remedy]:
        """For each episode that is open before that date, the remedy that was last put first.

        A ranking is not worth a run's whole wait, so a history that stays held gives none.
        """
        impatient = self._file_waiting(min(self._catalog.history_wait_seconds, _BRIEF_WAIT_SECONDS))
        with suppress(HistoryHeldError), self.reading(impatient) as ledger:
            ever_broken = {name for (name,) in run(ledger.db, "ever_broken").fetchall()}
            if names := [name for name in metric_names if name in ever_broken]:
                rows = fetch_table(ledger.db, "open_episodes", metrics=names, before=as_of).to_pylist()
                return {one.key: one.remedies[0] for one in to_results(ledger, rows).values() if one.remedies}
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
        return prune(self.file, before)

    def update(self, change: Callable[[Ledger], T]) -> T:
        """One transaction. `change` is called again if another run commits first, so it may alter only the ledger."""
        with self.writing() as ledger:
            return change(ledger)

    @contextmanager
    def turn(self, name: str, wait_seconds: float) -> Iterator[None]:
        """Only one run at a time has the turn of this name."""
        lock = FileLock(self.file.beside(f"{name}.lock"), timeout=wait_seconds)
        with self.file.explaining("write"):
            try:
                lock.acquire()
            except Timeout:
                raise HistoryError(f"Another run is still busy with the {name}.") from None
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def writing(self, expected_bytes: int = 0) -> Iterator[Ledger]:
        """One transaction, which starts with the results that were waiting."""
        with self.file.writing(expected_bytes) as db:
            ledger, waiting = Ledger(db, self._catalog, saves=True), spooled(self._spool)
            for path in waiting:
                ledger.add_spooled(path)
            yield ledger
            db.commit()
            for path in waiting:
                path.unlink()

    @contextmanager
    def reading(self, file: HistoryFile | None = None) -> Iterator[Ledger]:
        with (file or self.file).reading() as db:
            ledger = Ledger(db, self._catalog, saves=False)
            for path in spooled(self._spool):
                ledger.add_spooled(path)
            yield ledger

    def _file_waiting(self, seconds: float) -> HistoryFile:
        return HistoryFile(self._catalog.history, seconds, self._catalog.warehouse)


def _add(ledger: Ledger, batch: pa.Table, results: Sequence[Result]) -> list[TrackedResult]:
    if not results:
        return []
    result_ids = ledger.add(batch)
    dates = batch["as_of"].to_pylist()
    table = nights(ledger, batch["metric"].unique().to_pylist(), min(dates), max(dates))
    derived = to_results(ledger, table.filter(pc.field("result_id") >= result_ids.start).to_pylist())
    return [
        replace(derived[result_id], p_values=result.p_values, differences=result.differences)
        if result_id in derived
        else as_failed_rerun(TrackedResult.of(result))
        for result_id, result in zip(result_ids, results, strict=True)
    ]
