"""Chooses the change to make to the settings that metrics share, and says whether it holds in a window."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Any

from aavalid.commands.backtest import WindowResults, check_versions
from aavalid.errors import DataError
from aavalid.model.catalog import Catalog, Metric
from aavalid.model.findings import Finding, findings
from aavalid.model.results import Result


@dataclass(frozen=True)
class SharedWindow:
    """The edited metrics in one window. A metric is usable if none of its splits and segments is broken."""

    as_of: date
    checked: frozenset[str]
    usable_before: frozenset[str]
    usable_after: frozenset[str]
    skipped: str | None = None

    @property
    def newly_broken(self) -> list[str]:
        return sorted(self.usable_before - self.usable_after)

    @property
    def still_broken(self) -> list[str]:
        return sorted(self.checked - self.usable_before - self.usable_after)

    @property
    def fails(self) -> bool:
        """Some metrics have faults of their own in any window, and a shared change is not expected to fix those."""
        return not self.skipped and (bool(self.newly_broken) or not self.usable_after)


def peeking_metrics(catalog: Catalog) -> dict[str, Metric]:
    return {name: one for name, one in catalog.metrics.items() if one.looks and not one.rule.allows_peeking}


def live_findings(catalog: Catalog, as_of: date, advance: Callable[[], None]) -> list[Finding]:
    (results,) = check_versions(catalog, [peeking_metrics(catalog)], as_of, advance)
    if results and all(result.verdict == "error" for result in results):
        raise DataError(f"no metric could be checked: {results[0].reason}")
    return findings(results)


def metrics_to_change(catalog: Catalog, keys: Mapping[str, Any], other_findings: Sequence[Finding]) -> list[str]:
    """Every metric that peeks and can take the keys, even one that has an error or a fault of its own tonight."""
    need_another = {name for finding in other_findings for name in finding.affected}
    names = []
    for name, metric in peeking_metrics(catalog).items():
        if name not in need_another and not metric.rules_out(keys):
            with suppress(ValueError):  # A rank test, for one, can't be sequential.
                metric.changed(keys)
                names.append(name)
    return names


def shared_window_of(results: WindowResults) -> SharedWindow:
    checked = frozenset(result.catalog_metric for result in results.before if result.verdict != "error")

    def usable(results: Iterable[Result]) -> frozenset[str]:
        return checked - {one.catalog_metric for one in results if one.is_broken or one.verdict == "error"}

    skipped = None if checked else results.before[0].reason
    return SharedWindow(results.as_of, checked, usable(results.before), usable(results.after), skipped)
