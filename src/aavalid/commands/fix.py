"""Takes a metric's remedy, backtests it on past windows, and writes it into the catalog."""

import difflib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from aavalid.analysis.checks import analyse
from aavalid.catalog.loading import load_catalog
from aavalid.commands.yaml_edits import entry_lines, with_keys
from aavalid.errors import DataError, SettingsError
from aavalid.history.file import HistoryError
from aavalid.history.store import History
from aavalid.messages.formats import listed
from aavalid.model.catalog import Catalog, metric_named
from aavalid.model.remedies import Remedy, catalog_keys, series_label
from aavalid.model.results import Result, severity
from aavalid.model.splits import parse_split
from aavalid.sources.warehouse.extract import extract
from aavalid.sources.warehouse.sql_text import binds

DAYS_APART = 7


@dataclass(frozen=True)
class Draft:
    """An edit to one file of the catalog, which loads and changes no other metric."""

    name: str
    path: Path
    old_text: str
    new_text: str
    before: Catalog
    after: Catalog

    @property
    def diff(self) -> list[str]:
        """Of the metric's entry alone, since other lines may hold secrets."""
        old, new = (entry_lines(text, ("metrics", self.name)) for text in (self.old_text, self.new_text))
        return list(difflib.unified_diff(old, new, n=len(old), lineterm=""))[3:]


@dataclass(frozen=True)
class Window:
    """The series that the remedy is for, in one window, without the remedy and with it."""

    as_of: date
    before: Result | None = None
    after: Result | None = None
    newly_broken: tuple[Result, ...] = ()
    """Other series of the metric, which the remedy breaks without having said so."""
    skipped: str | None = None

    @property
    def fails(self) -> bool:
        return bool(self.newly_broken) or (self.after is not None and self.after.verdict not in ("valid", "borderline"))


def result_to_fix(catalog: Catalog, name: str, split: str | None, as_of: date) -> Result:
    """Of the metric's series with a remedy the worst, with segments last. `name` may be a segment's."""
    metric_name = metric_named(catalog, name)
    metric, earlier = catalog.metrics[metric_name].model_copy(update={"diagnose": True}), {}
    if split is not None:
        split = _label_among(split, [each.label for each in metric.splits])
    with suppress(HistoryError):  # It only says which remedy came first before.
        earlier = History(catalog).first_remedies([metric_name], as_of)
    data = extract(catalog, metric.source, [metric_name], as_of).metric_data(metric)
    results = [
        result.dated(as_of)
        for result in analyse(metric_name, data, metric, earlier=earlier)
        if name in (metric_name, result.metric) and split in (None, result.key.comparison.split.label)
    ]
    if not results:
        raise SettingsError(f"{metric_name} has no segment {name.removeprefix(metric_name)} with enough IDs to check")
    return min(results, key=lambda one: (not one.remedies, one.verdict == "valid", bool(one.segment), severity(one)))


def numbered_remedy(result: Result, number: int) -> Remedy:
    remedies = result.remedies or ()
    if not 1 <= number <= len(remedies):
        choices = "".join(f"\n  {place}: {remedy.description}" for place, remedy in enumerate(remedies, start=1))
        raise SettingsError(f"{result.metric} at {result.split} has no remedy {number}; choose from:{choices}")
    return remedies[number - 1]


def draft_edit(catalog: Catalog, name: str, remedy: Remedy) -> Draft:
    """An imported metric with no entry gets one in the main file, which is laid over the import."""
    path = catalog.metric_files.get(name, catalog.path.resolve())
    by_hand = f"so nothing was written; set these keys of {name} by hand:\n{remedy.yaml}"
    try:
        old_text = path.read_bytes().decode()
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8 text, {by_hand}") from None
    new_text = with_keys(old_text, ("metrics", name), catalog_keys(remedy.settings))
    try:
        after = load_catalog(catalog.path, drafts={path: new_text.encode()})
    except SettingsError as error:
        raise SettingsError(f"the edited catalog would not load, {by_hand}\nAfter the edit, {error}") from None
    if others := [each for each, metric in catalog.metrics.items() if each != name and after.metrics[each] != metric]:
        raise SettingsError(f"the edit would change {listed(others)} too, through a YAML anchor, {by_hand}")
    return Draft(name, path, old_text, new_text, catalog, after)


def backtest_dates(catalog: Catalog, result: Result, windows: int) -> list[date]:
    """The result's own date, and then earlier ones, if the source's SQL has dates in it."""
    assert result.as_of
    source = catalog.sources[catalog.metrics[result.catalog_metric].source]
    queries = [source.query, *([source.population.query] if source.population else [])]
    has_dates = any(binds(query) & {"start", "end"} for query in queries)
    return [result.as_of - timedelta(days=DAYS_APART * weeks) for weeks in range(1 + (windows if has_dates else 0))]


def backtest(draft: Draft, result: Result, remedy: Remedy, dates: list[date]) -> Iterator[Window]:
    """With the settings that the edited catalog really gives. One query serves both definitions."""
    metrics = {"before": draft.before.metrics[draft.name], "after": draft.after.metrics[draft.name]}
    if metrics["before"].source != metrics["after"].source:  # An import may compile another query for the new keys.
        del metrics["before"]
    both = draft.after.model_copy(update={"metrics": metrics})
    for as_of in dates:
        try:
            source = extract(both, metrics["after"].source, metrics, as_of)
            found = {
                when: analyse(draft.name, source.metric_data(metric), metric.model_copy(update={"diagnose": False}))
                for when, metric in metrics.items()
            }
        except DataError as error:
            if as_of == result.as_of:
                raise
            yield Window(as_of, skipped=str(error))
        else:
            least_ids = metrics["after"].min_ids_ratio * (result.ids or 0)
            yield _window(as_of, result, remedy, found.get("before", []), found["after"], least_ids)


def write(draft: Draft) -> None:
    """The file is replaced whole, so that a full disk can't leave half a catalog."""
    path = draft.path
    try:
        if path.read_bytes() != draft.old_text.encode():
            raise SettingsError(f"{path} was edited during the backtest, so nothing was written; run fix again")
        if not os.access(path, os.W_OK):
            raise SettingsError(f"can't write {path}: it is read-only")
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".aavalid-") as folder:
            new = Path(folder, path.name)
            new.write_bytes(draft.new_text.encode())
            shutil.copymode(path, new)
            new.replace(path)
    except OSError as error:
        raise SettingsError(f"can't write {path}: {error.strerror}") from None


def _label_among(split: str, labels: list[str]) -> str:
    try:
        label = parse_split(split).label
    except ValueError as error:
        raise SettingsError(str(error)) from None
    if label not in labels:
        raise SettingsError(f"the metric is not checked at {label}; use {' or '.join(labels)}")
    return label


def _window(
    as_of: date, result: Result, remedy: Remedy, before: list[Result], after: list[Result], least_ids: float
) -> Window:
    def series(one: Result, replaced: dict[str, str]) -> tuple[str | None, str, int]:
        split = one.key.comparison.split.label
        return one.segment, replaced.get(split, split), one.key.comparison.arm

    own = series(result, remedy.replaced_splits)
    new = {series(one, {}): one for one in after}
    old = next((one for one in before if one.key == result.key), None)
    if old and old.verdict == "error":
        return Window(as_of, skipped=old.reason)
    if own not in new or (new[own].ids is not None and (new[own].ids or 0) < least_ids):
        return Window(as_of, skipped=f"it has far fewer IDs than the window of {result.as_of}")
    was_valid = {series(one, remedy.replaced_splits) for one in before if one.verdict == "valid"}
    newly_broken = tuple(
        one
        for key, one in new.items()
        if key != own and key in was_valid and one.is_broken and series_label(*key[:2]) not in remedy.leaves_broken
    )
    return Window(as_of, old, new[own], newly_broken)
