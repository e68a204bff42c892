"""Each experiment's metrics, read from the warehouse with one pass over each source for all experiments."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date

import pyarrow as pa
from pydantic import JsonValue, ValidationError

from aavalid.analysis.experiments.measured import FailedMetric, MeasuredMetric, measure
from aavalid.catalog.faults import explained
from aavalid.commands.experiments.listing import Listed
from aavalid.errors import DataError
from aavalid.model.catalog import Catalog, Metric
from aavalid.model.metric_data import Factor
from aavalid.model.source import Population, Source
from aavalid.sources.query.layout import window_of
from aavalid.sources.query.timeline import DAY, day_number
from aavalid.sources.source_data import SourceData
from aavalid.sources.warehouse.exposures import ENTRY_TIME
from aavalid.sources.warehouse.extract import extract_experiments

DAYS_BEFORE = 14
"""Where a metric has no pre-period of its own, the arms are compared over this many days before each ID's entry."""
# An experiment has its own size, and is checked whole. Causes and remedies are for the metric's own page.
_IN_AN_EXPERIMENT: dict[str, JsonValue] = {"size": None, "segments": [], "diagnose": False}


@dataclass(frozen=True)
class _Entry:
    """A metric of one scorecard."""

    name: str
    metric: Metric
    error: str | None = None

    @property
    def with_pre_period(self) -> Metric | None:
        """Only to be read: a total over the days before the entry, which every ID has."""
        metric = self.metric
        is_total = metric.per == "id" and all(each.aggregate not in ("mean", "max") for each in metric.measures)
        if metric.pre_period_days or not is_total:
            return None
        return metric.model_copy(update={"pre_period_days": DAYS_BEFORE, "looks": None})


class Scorecards:
    """All the experiments must be of one exposure table."""

    def __init__(self, catalog: Catalog, experiments: Sequence[Listed]) -> None:
        self._entries = {each.name: list(_entries(catalog, each)) for each in experiments}
        sources = dict.fromkeys(e.metric.source for entries in self._entries.values() for e in entries if not e.error)
        self._read: dict[str, dict[str, SourceData] | str] = {}
        for source in sources:
            try:
                self._read[source] = self._extract(catalog, source, experiments)
            except DataError as error:
                self._read[source] = str(error)

    def metrics(
        self, experiment: Listed, ids: pa.ChunkedArray, first_entry: int
    ) -> list[MeasuredMetric | FailedMetric]:
        """With a unit for each of the IDs, in their order. `first_entry` is in microseconds since 1970."""
        aligned: dict[str, SourceData] = {}
        found: list[MeasuredMetric | FailedMetric] = []
        for entry in self._entries[experiment.name]:
            name, metric = entry.name, entry.metric
            try:
                if entry.error:
                    raise DataError(entry.error)
                if reason := _too_early(metric, experiment, first_entry):
                    found.append(FailedMetric(name, metric, reason, is_early=True))
                    continue
                if metric.source not in aligned:
                    aligned[metric.source] = self._of(metric.source, experiment.name).for_ids(ids)
                found.append(_measured(entry, aligned[metric.source]))
            except DataError as error:
                found.append(FailedMetric(name, metric, str(error)))
        return found

    def timeout_seconds(self, experiment: Listed) -> float:
        return max((entry.metric.timeout_seconds for entry in self._entries[experiment.name]), default=math.inf)

    def _of(self, source: str, experiment: str) -> SourceData:
        read = self._read[source]
        if isinstance(read, str):
            raise DataError(read)
        if experiment not in read:
            raise DataError("the exposure table changed while it was being read; run again once it is loaded")
        return read[experiment]

    def _extract(self, catalog: Catalog, source: str, experiments: Sequence[Listed]) -> dict[str, SourceData]:
        spans: dict[str, tuple[date, date]] = {}
        variants: dict[str, Metric] = {}
        for each in experiments:
            for entry in self._entries[each.name]:
                if entry.metric.source == source and not entry.error:
                    spans[each.name] = each.start, each.end
                    variants |= {m.model_dump_json(): m for m in (entry.metric, entry.with_pre_period) if m}
        exposures = Population(query=experiments[0].exposures.query, entry_time=ENTRY_TIME)
        return extract_experiments(catalog.model_copy(update={"metrics": variants}), source, variants, exposures, spans)


def scorecard_names(catalog: Catalog, experiment: Listed) -> Sequence[str]:
    if names := experiment.settings.metrics or experiment.exposures.metrics:
        return names
    unit = experiment.exposures.id
    return [name for name, metric in catalog.metrics.items() if not _unfit(catalog.sources[metric.source], unit)]


def _unfit(source: Source, unit: str) -> str | None:
    if source.id.casefold() != unit.casefold():
        return f"its source's ID is {source.id}, but the experiment randomises on {unit}"
    if source.grain != "event" or not source.event_time or source.period:
        return "it must count from each ID's exposure, so its source needs `grain: event` and an `event_time`"
    return None


def _entries(catalog: Catalog, experiment: Listed) -> Iterator[_Entry]:
    settings = experiment.settings
    for name in scorecard_names(catalog, experiment):
        if metric := catalog.metrics.get(name):
            try:
                own = metric.in_experiment(settings.analysis | settings.overrides.get(name, {}) | _IN_AN_EXPERIMENT)
                yield _Entry(name, own, _unfit(catalog.sources[metric.source], experiment.exposures.id))
            except ValidationError as error:
                yield _Entry(name, metric, f"the experiment's `analysis` doesn't fit it: {explained(error)}")


def _too_early(metric: Metric, experiment: Listed, first_entry: int) -> str | None:
    window = window_of(metric)
    waits = window.counts_from_entry and metric.in_progress == "exclude"
    if waits and first_entry + window.settling_time >= day_number(experiment.end) * DAY:
        return "it is too early, as every ID's window is still open"
    if metric.first_look > (experiment.end - experiment.start).days:
        return f"it is too early, as the first look is on day {metric.first_look}"
    return None


def _measured(entry: _Entry, source: SourceData) -> MeasuredMetric | FailedMetric:
    metric, twin = measure(entry.name, entry.metric, source), entry.with_pre_period
    if twin is None or isinstance(metric, FailedMetric):
        return metric
    earlier = measure(entry.name, twin, source)
    if isinstance(earlier, FailedMetric):  # No ID has an earlier event, as in an experiment on new users.
        return metric
    values = earlier.data.covariates[twin.pre_period_names[0]]
    assert not isinstance(values, Factor)
    subject = f"the numerator of {entry.name}" if twin.is_ratio else entry.name
    return replace(metric, before={f"{subject} in the {DAYS_BEFORE} days before": values})
