"""Checks metrics and experiments as of a date. Whatever fails becomes `error` results, and the rest carry on."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from prefect.futures import PrefectFuture, as_completed

from aavalid.analysis.checks import failed
from aavalid.commands.outcome import Outcome
from aavalid.flows.ending import error_text
from aavalid.flows.observer import Advance
from aavalid.flows.workers import ClusterError, Workers
from aavalid.history.experiments import stored_experiments
from aavalid.history.file import HistoryError
from aavalid.history.store import History
from aavalid.model.catalog import Catalog
from aavalid.model.experiment_results import ExperimentResult
from aavalid.model.grouping import grouped
from aavalid.model.remedies import Remedy
from aavalid.model.results import Result
from aavalid.model.series import SeriesKey
from aavalid.sources.source_data import SourceData
from aavalid.tasks.experiments import check_running_experiments
from aavalid.tasks.extract import extract_source
from aavalid.tasks.payload import Payload
from aavalid.tasks.simulate import simulate_metric


def check_metrics(
    catalog: Catalog, history: History, names: list[str], as_of: date, workers: Workers, advance: Advance
) -> list[Result]:
    diagnosed = [name for name in names if catalog.metrics[name].diagnose]
    night = _Night(catalog, as_of, workers, advance, history.last_remedies(diagnosed, as_of) if diagnosed else {})
    for source, its_metrics in grouped(names, lambda name: catalog.metrics[name].source).items():
        night.submit_source(source, its_metrics)
    night.wait_until(running=0)
    return [result.dated(as_of) for name in names for result in night.results[name]]


@dataclass
class _Night:
    """Queues few tasks at a time, so that the next source is read only while the last one's final tasks run."""

    catalog: Catalog
    as_of: date
    workers: Workers
    advance: Advance
    last_remedies: dict[SeriesKey, tuple[Remedy, ...]]
    running: dict[PrefectFuture[Payload[list[Result]]], tuple[str, Payload[Any]]] = field(default_factory=dict)
    results: dict[str, list[Result]] = field(default_factory=dict)
    workers_lost: str | None = None

    def submit_source(self, source: str, names: list[str]) -> None:
        with self._errors_for(names):
            data = extract_source(Payload(self.catalog), source, names, self.as_of).take()
            for name in names:
                self.wait_until(running=2 * self.workers.threads - 1)
                with self._errors_for([name]):
                    self._submit_metric(name, data)

    def _submit_metric(self, name: str, data: SourceData) -> None:
        if self.workers_lost:
            raise ClusterError(self.workers_lost)
        metric = self.catalog.metrics[name]
        remedies = {key: its for key, its in self.last_remedies.items() if key.metric == name}
        work = Payload((metric, data.narrowed(metric), remedies))
        arguments = {"name": name, "as_of": self.as_of, "work": work, "catalog_folder": self.catalog.path.parent}
        self.workers.pace()
        self.running[self.workers.runner.submit(simulate_metric, arguments)] = name, work

    def wait_until(self, running: int) -> None:
        while len(self.running) > running:
            try:
                future = next(as_completed(list(self.running), self.workers.check_every_seconds))
            except TimeoutError:
                self._check_workers()
                continue
            name, work = self.running.pop(future)
            work.release()
            with self._errors_for([name]):
                self._record(name, future.result().take())

    def _check_workers(self) -> None:
        """A cluster that has lost every worker would keep its tasks waiting for ever."""
        try:
            self.workers.require_alive()
        except ClusterError as fault:
            self.workers_lost = str(fault)
            for name, _ in self.running.values():
                self._record(name, failed(name, self.catalog.metrics[name], self.workers_lost))
            self.running.clear()

    def _record(self, name: str, results: list[Result]) -> None:
        self.results[name] = results
        self.advance()

    @contextmanager
    def _errors_for(self, names: list[str]) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as fault:  # a custom test may call sys.exit
            # Prefect has logged the error, and keeps it. Its frames would keep the data.
            traceback.clear_frames(fault.__traceback__)
            fault.__traceback__ = None
            for name in names:
                self._record(name, failed(name, self.catalog.metrics[name], error_text(fault)))


def add_experiments(outcome: Outcome, catalog: Catalog, history: History, as_of: date) -> list[ExperimentResult]:
    checked = check_running_experiments(Payload(catalog), as_of).take()
    stored: list[ExperimentResult] = []
    if checked.errors:  # If an exposure table can't be read, its known experiments get its error.
        with suppress(HistoryError), history.reading() as ledger:
            stored = [each.latest for each in stored_experiments(ledger, as_of)]
    outcome.experiments = checked.with_unread(stored, as_of)
    outcome.problems += checked.errors
    return outcome.experiments
