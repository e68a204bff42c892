"""Each experiment's metrics, read from the warehouse with one pass over each source for all experiments."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TypeVar

from pydantic import JsonValue, ValidationError

from aavalid.analysis.experiments.large import LargeExperiment, SummedMetric, variables_of
from aavalid.analysis.experiments.measured import FailedMetric, MeasuredMetric, measure
from aavalid.catalog.faults import explained
from aavalid.commands.experiments.exposed import TABLE_CHANGED, Exposed
from aavalid.commands.experiments.listing import Listed, sample_size
from aavalid.errors import DataError
from aavalid.model.catalog import Catalog, Metric
from aavalid.model.metric_data import Factor, MetricData
from aavalid.model.source import Population, Source
from aavalid.sources.query.layout import waits_for_window, window_of
from aavalid.sources.query.timeline import DAY, day_number
from aavalid.sources.sampling.arm_moments import MomentsByArm
from aavalid.sources.source_data import SourceData
from aavalid.sources.warehouse.exposures import ENTRY_TIME
from aavalid.sources.warehouse.extract import ExperimentSource

T = TypeVar("T")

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
        """A copy that is read only for its pre-period values. None unless the metric is a total, which every ID has."""
        metric = self.metric
        is_total = metric.per == "id" and all(each.aggregate not in ("mean", "max") for each in metric.measures)
        if metric.pre_period_days or not is_total:
            return None
        return metric.model_copy(update={"pre_period_days": DAYS_BEFORE, "looks": None})


class Scorecards:
    """All the experiments must be of one exposure table. Those with a stride above 1 are sampled."""

    def __init__(self, catalog: Catalog, strides: Mapping[Listed, int]) -> None:
        self._catalog, self._entries = catalog, {each: list(_entries(catalog, each)) for each in strides}
        self._units: dict[str, dict[str, SourceData] | str] = {}
        """By source and experiment, or the source's error."""
        self._sampled: dict[tuple[Listed, str], tuple[MetricData, MomentsByArm] | str] = {}
        """By experiment and metric, or the metric's error."""
        for source in dict.fromkeys(e.metric.source for own in self._entries.values() for e in own if not e.error):
            try:
                self._units[source] = self._extract(source, strides)
            except DataError as error:
                self._units[source] = str(error)

    def metrics(self, experiment: Listed, exposed: Exposed) -> list[MeasuredMetric | FailedMetric]:
        """The scorecard's data, with a unit for each exposed ID that was read, in their order."""

        @cache
        def aligned(source: str) -> SourceData:
            if experiment.name not in (read := self._read(source)):
                raise DataError(TABLE_CHANGED)
            return read[experiment.name].for_ids(exposed.first.ids)

        return self._each(experiment, exposed, lambda entry: _measured(entry, aligned(entry.metric.source)))

    def large(self, experiment: Listed, exposed: Exposed) -> LargeExperiment | None:
        """None unless it is sampled."""
        if exposed.stride == 1:
            return None
        arms = exposed.arm_names()

        def summed(entry: _Entry) -> SummedMetric:
            self._read(entry.metric.source)
            if isinstance(found := self._sampled.pop((experiment, entry.name)), str):
                raise DataError(found)
            data, moments = found
            if moments.keys() != arms.keys():
                raise DataError(TABLE_CHANGED)
            return SummedMetric(entry.name, entry.metric, data, [moments[arm] for arm in arms])

        everyone = exposed.everyone(experiment.table.segments)
        return LargeExperiment(everyone, self._each(experiment, exposed, summed), exposed.stride)

    def timeout_seconds(self, experiment: Listed) -> float:
        return max((entry.metric.timeout_seconds for entry in self._entries[experiment]), default=math.inf)

    def _each(self, experiment: Listed, exposed: Exposed, read: Callable[[_Entry], T]) -> list[T | FailedMetric]:
        found: list[T | FailedMetric] = []
        for entry in self._entries[experiment]:
            try:
                if entry.error:
                    raise DataError(entry.error)
                reason = _too_early(entry.metric, experiment, int(exposed.first.times.min()))
                found.append(FailedMetric(entry.name, entry.metric, reason, is_early=True) if reason else read(entry))
            except DataError as error:
                found.append(FailedMetric(entry.name, entry.metric, str(error)))
        return found

    def _read(self, source: str) -> dict[str, SourceData]:
        if isinstance(read := self._units[source], str):
            raise DataError(read)
        return read

    def _extract(self, source: str, strides: Mapping[Listed, int]) -> dict[str, SourceData]:
        wanted: dict[Listed, list[_Entry]] = {}
        for experiment, entries in self._entries.items():
            if own := [entry for entry in entries if entry.metric.source == source and not entry.error]:
                wanted[experiment] = own
        metrics = (m for own in wanted.values() for entry in own for m in (entry.metric, entry.with_pre_period) if m)
        units = self._reader(source, metrics, {each: strides[each] for each in wanted}).units(
            next(iter(wanted)).table.salt
        )
        if large := {each: own for each, own in wanted.items() if strides[each] > 1}:
            self._sample(source, large)
        return units

    def _reader(self, source: str, metrics: Iterable[Metric], strides: Mapping[Listed, int]) -> ExperimentSource:
        exposures = Population(query=next(iter(strides)).exposures.query, entry_time=ENTRY_TIME)
        distinct = list({metric.model_dump_json(): metric for metric in metrics}.values())
        spans = [each.span(stride) for each, stride in strides.items()]
        return ExperimentSource(self._catalog, source, distinct, exposures, spans)

    def _sample(self, source: str, large: Mapping[Listed, list[_Entry]]) -> None:
        """Each metric's weighted sample gives its caps, under which the warehouse then adds up all the IDs."""
        reader = self._reader(source, (e.metric for own in large.values() for e in own), dict.fromkeys(large, 1))
        size = sample_size(self._catalog, next(iter(large)).exposures)
        assert size is not None
        samples, wanted = {}, []
        for number, (experiment, sample) in enumerate(zip(large, reader.samples(size), strict=True)):
            for entry in large[experiment]:
                try:
                    data = sample.metric_data(entry.metric)
                    wanted.append((number, variables_of(data, entry.metric)))
                    samples[experiment, entry.name] = data
                except DataError as error:
                    self._sampled[experiment, entry.name] = str(error)
        self._sampled |= zip(samples, zip(samples.values(), reader.moments(wanted), strict=True), strict=True)


def sample_ids_of(catalog: Catalog, experiment: Listed) -> int | None:
    """An experiment may be sampled if a source of its scorecard is."""
    metrics = (catalog.metrics[name] for name in scorecard_names(catalog, experiment) if name in catalog.metrics)
    is_sampled = any(catalog.sources[metric.source].sample_ids for metric in metrics)
    return sample_size(catalog, experiment.exposures) if is_sampled else None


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
    if waits_for_window(metric) and first_entry + window_of(metric).settling_time >= day_number(experiment.end) * DAY:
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
