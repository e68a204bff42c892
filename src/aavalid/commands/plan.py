"""The catalog, checked for one planned experiment on the most recent days. Nothing is stored."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Literal

from aavalid.analysis.checks import failed
from aavalid.analysis.table_check import TableCheck
from aavalid.errors import DataError
from aavalid.model.catalog import Catalog, Metric, select_metrics
from aavalid.model.durations import DAY_SECONDS
from aavalid.model.grouping import grouped
from aavalid.model.remedies import Remedy, catalog_keys
from aavalid.model.results import Result, severity
from aavalid.model.splits import Split
from aavalid.sources.source_data import SourceData
from aavalid.sources.values.metric_reader import NoPrePeriodError
from aavalid.sources.warehouse.extract import WhereColumnError, extract
from aavalid.sources.warehouse.sql_text import source_binds

# Whole weeks, so that each weekday counts alike. The metrics of a source share these windows, and so their queries.
DURATIONS = tuple(7 * weeks for weeks in (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 26, 32, 40, 52))

_LONGEST_IN_FULL = 56  # Days. A shorter window is quick with every look and replicate.
_MOST_GAIN_FROM_DAILY_LOOKS = 1.15  # Over weekly ones, in the detectable lift. It is a few percent in practice.

Ending = Literal["found", "past_data", "past_limit", "error"]


@dataclass(frozen=True, kw_only=True)
class PlannedExperiment:
    days: int
    split: Split
    as_of: date
    where: str | None = None
    lift: float | None = None
    """The relative lift that it should detect."""


@dataclass(frozen=True)
class DaysNeeded:
    """How the search for a metric's days ended."""

    ending: Ending
    days: int
    """The days needed; or else the shortest window that holds all the data, or the one that failed."""
    result: Result
    """In that window. Of several treatments, the one that needs the largest lift."""
    remedy: Remedy | None = None
    """What every window was checked with, since the metric as it is can't be trusted in the planned days."""

    @property
    def days_needed(self) -> int | None:
        return self.days if self.ending == "found" else None


@dataclass
class Plan:
    experiment: PlannedExperiment
    results: list[Result] = field(default_factory=list)
    durations: dict[str, DaysNeeded] = field(default_factory=dict)
    not_checked: dict[str, str] = field(default_factory=dict)
    """The metrics that can't be checked for this experiment, and why."""


def make_plan(
    catalog: Catalog, experiment: PlannedExperiment, names: Sequence[str], advance: Callable[[], None] = lambda: None
) -> Plan:
    """With no names, every metric. `advance` is called once per metric and window."""
    chosen = select_metrics(catalog, names)
    plan = Plan(experiment, not_checked={} if names else dict(catalog.unsupported))
    for source, metrics in grouped(chosen, lambda name: catalog.metrics[name].source).items():
        if "start" not in source_binds(catalog.sources[source]):
            reason = f"the source {source} doesn't bind :start, so it can't be cut to {experiment.days} days"
            plan.not_checked |= dict.fromkeys(metrics, reason)
            continue
        windows = _Windows(catalog, source, experiment, advance)
        try:
            planned = windows.check(metrics, experiment.days)
        except WhereColumnError as error:
            plan.not_checked |= dict.fromkeys(metrics, str(error))
            continue
        plan.results += [result.dated(experiment.as_of) for results in planned.values() for result in results]
        if experiment.lift is not None:
            plan.durations |= _durations(windows, planned, experiment.days, experiment.lift)
    plan.results.sort(key=lambda result: chosen.index(result.metric))
    return plan


@dataclass(frozen=True)
class _Windows:
    """One source, in windows of any length that end on the same day."""

    catalog: Catalog
    source: str
    experiment: PlannedExperiment
    advance: Callable[[], None]
    remedies: Mapping[str, Remedy] = field(default_factory=dict)
    """By metric, what to apply to it first."""

    def check(self, names: Iterable[str], days: int) -> dict[str, list[Result]]:
        """A longer window than the planned one has no results for a metric whose pre-period lies before the data."""
        # The window and the split set the experiment's size, and `where` is its one segment.
        keys: dict[str, object] = {"splits": (self.experiment.split,), "size": None, "segments": ()}
        window: dict[str, int | None] = {"window_days": days}
        if days != self.experiment.days or self.remedies:  # These only measure the lift, and end on the same fresh day.
            keys["diagnose"], window["freshness"] = False, None
        metrics = {name: self.catalog.metrics[name].model_copy(update=keys) for name in names}
        for name in metrics.keys() & self.remedies.keys():
            changes = catalog_keys(self.remedies[name].settings)
            if changes.get("first_look") == self.experiment.days:  # A single look moves with the experiment's end.
                changes |= {"looks": None, "first_look": 1}
            metrics[name] = metrics[name].changed(changes)
        source = self.catalog.sources[self.source].model_copy(update=window)
        catalog = self.catalog.model_copy(update={"sources": {self.source: source}, "metrics": metrics})
        try:
            data = extract(catalog, self.source, metrics, self.experiment.as_of, where=self.experiment.where)
        except WhereColumnError:
            raise
        except DataError as error:
            return {name: failed(name, settings, str(error)) for name, settings in metrics.items()}
        if days > self.experiment.days:
            metrics = {name: metric for name, metric in metrics.items() if not _lacks_pre_period(metric, data)}
        if days == self.experiment.days or days <= _LONGEST_IN_FULL:
            return self._simulated(metrics, data)
        # The cost of daily looks grows with the days. Weekly ones show most long windows to be too short.
        daily = {name: _with_fewer_replicates(metric) for name, metric in metrics.items() if metric.looks == "daily"}
        weekly = {name: metric.changed({"looks": "weekly"}) for name, metric in daily.items()}
        results = self._simulated(metrics | weekly, data)
        near = _MOST_GAIN_FROM_DAILY_LOOKS * (self.experiment.lift or 0)
        hopeful = {name: daily[name] for name in daily if _detectable_lift(_weakest(results[name])) <= near}
        return results | self._simulated(hopeful, data)

    def _simulated(self, metrics: dict[str, Metric], data: SourceData) -> dict[str, list[Result]]:
        return grouped(TableCheck(metrics, data, faults={}).run(self.advance), lambda result: result.metric)


def _lacks_pre_period(metric: Metric, data: SourceData) -> bool:
    try:
        if metric.pre_period_days:
            data.metric_data(metric)
    except DataError as error:
        return isinstance(error, NoPrePeriodError)
    return False


def _with_fewer_replicates(metric: Metric) -> Metric:
    """Starts with a quarter of the replicates. An unsettled verdict gets more, up to the usual number."""
    return metric if metric.simulations else metric.changed({"simulations": metric.planned_simulations // 4})


def _durations(windows: _Windows, planned: dict[str, list[Result]], days: int, lift: float) -> dict[str, DaysNeeded]:
    """The shortest window that any metric waits for is read next, for all that wait for it."""
    remedies = {name: remedy for name, results in planned.items() if (remedy := _needed_remedy(results))}
    if remedies:
        windows = replace(windows, remedies=remedies)
        planned = planned | windows.check(remedies, days)
    searches = {
        name: DaysSearch(lift, days, _weakest(results))
        for name, results in planned.items()
        # An error may only mean that the planned days are shorter than the metric's own window.
        if all(result.verdict != "error" for result in results) or _needs_more_days(windows.catalog.metrics[name], days)
    }
    while waiting := {name: search.next_days for name, search in searches.items() if search.next_days}:
        shortest = min(waiting.values())
        names = [name for name in waiting if waiting[name] == shortest]
        results = windows.check(names, shortest)
        for name in names:
            searches[name].record(_weakest(results[name]) if name in results else None)
    return {name: replace(search.duration, remedy=remedies.get(name)) for name, search in searches.items()}


def _needed_remedy(results: list[Result]) -> Remedy | None:
    """The first remedy of a broken metric. If that asks for more IDs, more days are the remedy."""
    worst = min(results, key=severity)
    return (
        worst.remedies[0] if worst.is_broken and worst.remedies and "size" not in worst.remedies[0].settings else None
    )


def _needs_more_days(metric: Metric, days: int) -> bool:
    return sum(span.seconds for span in (metric.delay, metric.window) if span) >= days * DAY_SECONDS


def _weakest(results: list[Result]) -> Result:
    return max(sorted(results, key=severity), key=_detectable_lift)


def _detectable_lift(result: Result) -> float:
    return result.detectable_lift or math.inf


class DaysSearch:
    """Looks for the shortest sound window that detects a lift. IDs return, so each length has to be measured."""

    duration: DaysNeeded

    def __init__(self, lift: float, days: int, result: Result) -> None:
        self._lift = lift
        # An old outlier may break every longer window, and says nothing against a metric that is sound now.
        self._may_be_broken_after = math.inf if result.is_broken else days
        self.next_days: int | None = None
        self._tried = {days}
        if self._is_enough(days, result):
            self._failed_days = 0
            self._found(days, result)
        else:
            self._too_short(days, result)

    def record(self, result: Result | None) -> None:
        """Takes the result in the window of `next_days`, or None if the data doesn't reach back far enough for one."""
        assert self.next_days is not None
        days, self.next_days, last = self.next_days, None, self.duration
        self._tried.add(days)
        if result and self._is_enough(days, result):
            self._found(days, result)
        elif last.ending == "found":
            self._failed_days = days
            self._found(last.days, last.result)
        elif result is None:
            self.duration = replace(last, ending="past_data")
        elif result.verdict == "error" and last.result.verdict != "error":
            self.duration = DaysNeeded("error", days, result)
        elif _has_same_data(result, last.result):
            if days < last.days:
                self.duration = replace(last, days=days, result=result)
            self._find_end_of_data()
        elif days < last.days:
            self._find_end_of_data()
        else:
            self._too_short(days, result)

    def _is_enough(self, days: int, result: Result) -> bool:
        return _detectable_lift(result) <= self._lift and (not result.is_broken or days > self._may_be_broken_after)

    def _found(self, days: int, result: Result) -> None:
        """Windows that were skipped on the way are tried after all, since an outlier can break the rule of thumb."""
        self.duration = DaysNeeded("found", days, result)
        self.next_days = next((shorter for shorter in DURATIONS if self._failed_days < shorter < days), None)

    def _find_end_of_data(self) -> None:
        """A longer window added nothing. The data may have ended in a window that was skipped, or only paused."""
        days = self.duration.days
        with_less_data = max((tried for tried in self._tried if tried < days), default=days)
        if skipped := [between for between in DURATIONS if with_less_data < between < days]:
            self.next_days = skipped[0]
        elif max(self._tried) >= min(2 * days, DURATIONS[-1]):
            self.duration = replace(self.duration, ending="past_data")
        else:  # A week with no data may be a holiday, so the data has ended only if twice the window adds none.
            self.next_days = next((longer for longer in DURATIONS if longer >= 2 * days), DURATIONS[-1])

    def _too_short(self, days: int, result: Result) -> None:
        """Skips what would be too short even if each day brought only new IDs, but at most doubles the window."""
        self.duration = DaysNeeded("error" if result.verdict == "error" else "past_limit", days, result)
        self._failed_days = days
        growth = 2.0 if result.is_broken else min(2.0, (_detectable_lift(result) / self._lift) ** 2)
        longer = [later for later in DURATIONS if later > days]
        self.next_days = max((later for later in longer if later <= growth * days), default=min(longer, default=None))


def _has_same_data(one: Result, other: Result) -> bool:
    if one.evidence is None or other.evidence is None:
        return False
    return one.ids == other.ids and math.isclose(one.evidence.mean, other.evidence.mean)
