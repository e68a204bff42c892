"""A real experiment in a file or a frame: what `check --arm` and `validate(arm=...)` run."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from aavalid.analysis import checks
from aavalid.analysis.experiments.checking import check_experiment
from aavalid.analysis.experiments.levels import ONE_LOOK
from aavalid.analysis.experiments.measured import FailedMetric, MeasuredMetric, measure
from aavalid.errors import DataError
from aavalid.model.enrolment import Enrolment
from aavalid.model.experiment_results import ExperimentResult
from aavalid.model.settings import MAX_SEGMENT_LEVELS, MetricSettings
from aavalid.model.splits import Split
from aavalid.sources.columns import factor, find_column
from aavalid.sources.enrolment import groupings_and_times
from aavalid.sources.tables import TableData


def check_arms(
    name: str,
    table: TableData | None,
    metrics: Mapping[str, MetricSettings],
    faults: Mapping[str, str],
    advance: Callable[[], None] = lambda: None,
) -> ExperimentResult:
    """`faults` has the metrics that could not be read. Bad data gives error results, and raises nothing."""
    try:
        sound = {metric: settings for metric, settings in metrics.items() if metric not in faults}
        if table is None or not sound:
            raise DataError(next(iter(faults.values())))
        if len({settings.pre_period_days for settings in sound.values()}) > 1:
            raise DataError("an experiment starts on one day, so its metrics need the same `pre_period_days`")
        first = next(iter(sound.values()))
        data = replace(table.for_metric(first), arms=None)
        scorecard: list[MeasuredMetric | FailedMetric] = [
            FailedMetric(metric, settings, faults[metric]) if metric in faults else measure(metric, settings, data)
            for metric, settings in metrics.items()
        ]
        enrolment = _enrolment(table, first, sound, scorecard)
        return check_experiment(name, enrolment, scorecard, _planned_split(sound), ONE_LOOK, advance=advance)
    except DataError as error:
        failed = [checks.failed(metric, own, faults.get(metric, str(error))) for metric, own in metrics.items()]
        return ExperimentResult(name=name, error=str(error), results=tuple(r for results in failed for r in results))


def _planned_split(metrics: Mapping[str, MetricSettings]) -> Split | None:
    given = {split for settings in metrics.values() if "splits" in settings.written() for split in settings.splits}
    if len(given) > 1:
        raise DataError("a real experiment has one planned split; give only that one")
    return next(iter(given), None)


def _enrolment(
    table: TableData,
    first: MetricSettings,
    metrics: Mapping[str, MetricSettings],
    scorecard: list[MeasuredMetric | FailedMetric],
) -> Enrolment:
    data, columns, segments = table.for_metric(first), table.unit_columns(first), {}
    if data.arms is None:  # No metric could be read, so neither were the units.
        raise DataError(next(each.reason for each in scorecard if isinstance(each, FailedMetric)))
    for name in dict.fromkeys(name for settings in metrics.values() for name in settings.segments):
        with suppress(DataError):  # The metric that names it reports the fault.
            segments[name] = factor(columns[find_column(name, list(columns))], name, MAX_SEGMENT_LEVELS)
    groupings, times = groupings_and_times(columns)
    # A switchback's units are periods, which enter by design and not by chance.
    is_switchback = data.layout.timeline is not None and data.layout.timeline.period is not None
    entry_times = None if is_switchback else data.entry_times()
    if entry_times is not None:
        times = {"entry time": entry_times, **times}
    return Enrolment(data.arms, data.units_in_several_arms, segments, groupings, times, entry_times)
