"""Chooses the change to make to one metric, and says whether it holds in a window."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Self

from aavalid.analysis.checks import analyse
from aavalid.commands.backtest import WindowResults
from aavalid.errors import DataError, SettingsError
from aavalid.history.catalog_reference import expected_code
from aavalid.history.file import HistoryError
from aavalid.history.store import History
from aavalid.messages.remedy_settings import yaml_value
from aavalid.model.catalog import Catalog, Metric, metric_named
from aavalid.model.remedies import MOST_REMEDIES, Remedy, catalog_keys, series_label
from aavalid.model.results import Result, severity
from aavalid.model.splits import parse_split
from aavalid.sources.warehouse.extract import extract


@dataclass(frozen=True)
class KeyChange:
    """Keys of the catalog to set, and what is known to come with them."""

    keys: Mapping[str, Any]
    replaced_splits: Mapping[str, str] = field(default_factory=dict)
    leaves_broken: tuple[str, ...] = ()

    @classmethod
    def of(cls, remedy: Remedy) -> Self:
        return cls(catalog_keys(remedy.settings), remedy.replaced_splits, remedy.leaves_broken)

    @classmethod
    def between(cls, keys: Mapping[str, Any], before: Metric, after: Metric) -> Self:
        """For keys that are not among tonight's remedies. A split that goes is followed by the first new one."""
        old, new = ([split.label for split in metric.splits] for metric in (before, after))
        successor = next((label for label in new if label not in old), new[0])
        return cls(keys, {label: successor for label in old if label not in new})


@dataclass(frozen=True)
class MetricWindow:
    """The series that the change is for, in one window, without the change and with it."""

    as_of: date
    before: Result | None = None
    after: Result | None = None
    newly_broken: tuple[Result, ...] = ()
    """Other series of the metric, which the change breaks without having said so."""
    skipped: str | None = None

    @property
    def fails(self) -> bool:
        return bool(self.newly_broken) or (self.after is not None and self.after.verdict not in ("valid", "borderline"))


def refuse_other_catalog(catalog: Catalog, metric: str | None, code: str) -> None:
    if code != expected_code(catalog, metric):
        what = f"defines {metric} otherwise" if metric else "has other metrics"
        raise SettingsError(
            f"{catalog.path} {what} than the catalog that this command was printed for, so nothing was written. "
            "Either it is another catalog, or it was edited since. To change it anyway, leave out --expect."
        )


def are_same_keys(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    first, second = ({key: yaml_value(value) for key, value in catalog_keys(keys).items()} for keys in (one, other))
    return first == second


def remedies_of(result: Result) -> tuple[Remedy, ...]:
    """Where the team peeks, those for the metric's own fault come before those that change the rule too."""
    return (*(result.metric_remedies or ()), *(result.remedies or ()))


def result_to_fix(catalog: Catalog, name: str, split: str | None, as_of: date, number: int | None) -> Result:
    """The metric's worst series that has a remedy, with segments last. `name` may be a segment's.

    `number` is None where the user gave the keys. Past the first, it counts in the list that `explain` prints.
    """
    metric_name = metric_named(catalog, name)
    metric, earlier = catalog.metrics[metric_name], {}
    is_later = number is not None and number > 1
    search = metric.remedies.model_copy(update={"count": MOST_REMEDIES} if is_later else {})
    metric = metric.model_copy(update={"diagnose": True, "remedies": search})
    if split is not None:
        split = _label_among(split, [each.label for each in metric.splits])
    history = History(catalog)
    # The history affects the remedies' order, so a number needs it. Keys don't, and their user may lack access to it.
    if number:
        history.require_reachable()
    with suppress(HistoryError):
        earlier = history.last_remedies([metric_name], as_of)
    data = extract(catalog, metric.source, [metric_name], as_of).metric_data(metric)
    results = [
        result.dated(as_of)
        for result in analyse(metric_name, data, metric, thorough=is_later, earlier=earlier)
        if name in (metric_name, result.metric) and split in (None, result.key.comparison.split.label)
    ]
    if not results:
        raise SettingsError(f"{metric_name} has no segment {name.removeprefix(metric_name)} with enough IDs to check")
    return min(
        results, key=lambda one: (not remedies_of(one), one.verdict == "valid", bool(one.segment), severity(one))
    )


def metric_window(results: WindowResults, result: Result, change: KeyChange, min_ids_ratio: float) -> MetricWindow:
    """A past window that failed to load, or loaded in part, is skipped."""

    def series(one: Result, replaced: Mapping[str, str]) -> tuple[str | None, str, int]:
        split = one.key.comparison.split.label
        return one.segment, replaced.get(split, split), one.key.comparison.arm

    own = series(result, change.replaced_splits)
    new = {series(one, {}): one for one in results.after}
    old = next((one for one in results.before if one.key == result.key), None)
    if all(one.verdict == "error" for one in results.after) and results.as_of == result.as_of:
        raise DataError(f"with this change, {result.catalog_metric} could not be checked: {results.after[0].reason}")
    if old and old.verdict == "error":
        return MetricWindow(results.as_of, skipped=old.reason)
    # The load is counted without the change, which may itself leave IDs out.
    loaded_ids = old.ids if old else None
    if own not in new or (loaded_ids is not None and loaded_ids < min_ids_ratio * (result.ids or 0)):
        return MetricWindow(results.as_of, skipped=f"it has far fewer IDs than the window of {result.as_of}")
    was_valid = {series(one, change.replaced_splits) for one in results.before if one.verdict == "valid"}
    newly_broken = tuple(
        one
        for key, one in new.items()
        if key != own and key in was_valid and one.is_broken and series_label(*key[:2]) not in change.leaves_broken
    )
    return MetricWindow(results.as_of, old, new[own], newly_broken)


def _label_among(split: str, labels: list[str]) -> str:
    try:
        label = parse_split(split).label
    except ValueError as error:
        raise SettingsError(str(error)) from None
    if label not in labels:
        raise SettingsError(f"the metric is not checked at {label}; use {' or '.join(labels)}")
    return label
