"""What is wrong with settings that metrics share. It needs only results, so stored ones will do."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any, Literal

from aavalid.model.grouping import grouped
from aavalid.model.remedies import RULE_KEYS, Remedy
from aavalid.model.results import Result
from aavalid.stats.rules import RULES

_LOOK_ONCE = "look only once, at the end"
_NEARLY_AS_MANY = 0.75  # A later first look delays every metric, so it is chosen only if it fixes clearly more.


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A fault that any metric would have under these settings, and the one change that helps most."""

    kind: Literal["peeking"] = "peeking"
    description: str
    """An instruction in lower case, such as 'use a sequential test'."""
    settings: dict[str, Any]
    """The change, as keys for the catalog's `defaults`. None removes a key."""
    metrics: tuple[str, ...]
    """The metrics that the change makes valid, at every split and segment that has the fault."""
    detectable_lift_change: float | None
    """The median over those metrics: 1.0 means that the detectable lift doubles."""
    affected: tuple[str, ...]
    """All the metrics that have the fault. Those that are not in `metrics` need a remedy of their own too."""
    false_positive_rate: float
    """The median over the affected metrics, as they are analysed now."""
    alpha: float


def findings(results: Iterable[Result]) -> list[Finding]:
    """The finding that fixes the most metrics comes first."""
    faulty = (result for result in results if result.has_settings_fault)
    by_rule = grouped(faulty, lambda result: (result.analysis.platform, result.analysis.inference))
    # Metrics on different platforms or rules may need different changes. Those that need the same share a finding.
    by_change: dict[str, list[Result]] = defaultdict(list)
    for group in by_rule.values():
        by_change[_name(_finding(group).settings)] += group
    return sorted(map(_finding, by_change.values()), key=lambda finding: -len(finding.metrics))


def _finding(results: Sequence[Result]) -> Finding:
    series = grouped(results, lambda result: result.catalog_metric)
    changes = {_name(each.settings): each for result in results for each in _rule_changes(result)}
    fixes = [(change, fixed) for change in changes.values() if (fixed := _fixed_by(change, series))]
    if fixes:
        most = max(len(fixed) for _, fixed in fixes)
        best, fixed = min(
            (fix for fix in fixes if len(fix[1]) >= _NEARLY_AS_MANY * most),
            key=lambda fix: (_first_look(fix[0]), -len(fix[1]), _lift_change(fix[1].values()) or 0),
        )
        description, settings, change, metrics = best.description, best.settings, _lift_change(fixed.values()), [*fixed]
    else:  # The verdict at the last look is the proof of this change, so it needs no diagnosis.
        description, settings, change = _LOOK_ONCE, _without_looks(results), None
        metrics = [metric for metric, own in series.items() if all(each.metric_verdict == "valid" for each in own)]
        rules = [each for result in results for each in result.remedies or () if "inference" in each.settings]
        if rules and not metrics:  # Every metric has a fault of its own, but its remedy shows which rule would do.
            settings = {key: value for key, value in rules[0].settings.items() if key in RULE_KEYS}
            description = f"use a {RULES[settings['inference']].title} test"
    return Finding(
        description=description,
        settings=settings,
        metrics=tuple(sorted(metrics)),
        detectable_lift_change=change,
        affected=tuple(sorted(series)),
        false_positive_rate=median(result.false_positive_rate or 0 for result in results),
        alpha=median(result.alpha for result in results),
    )


def _rule_changes(result: Result) -> list[Remedy]:
    return [remedy for remedy in result.remedies or () if remedy.changes_only_rule]


def _fixed_by(change: Remedy, series: Mapping[str, Sequence[Result]]) -> dict[str, Remedy]:
    """Each metric that the change makes valid, with the proof for its first series."""

    def proof(result: Result) -> Remedy | None:
        # A rule that is valid from one day on is valid from any later one, if the experiment lasts so long.
        if result.looks is None or _first_look(change) > result.looks.days[-1]:
            return None
        same_rule = (each for each in _rule_changes(result) if _rule_of(each) == _rule_of(change))
        return next((each for each in same_rule if _first_look(each) <= _first_look(change)), None)

    proofs = {metric: [proof(result) for result in own] for metric, own in series.items()}
    return {metric: found[0] for metric, found in proofs.items() if found[0] and all(found)}


def _first_look(remedy: Remedy) -> int:
    return int(remedy.settings.get("first_look", 1))


def _rule_of(remedy: Remedy) -> str:
    return str(remedy.settings["inference"])


def _without_looks(results: Sequence[Result]) -> dict[str, Any]:
    starts_late = any("first_look" in result.settings for result in results)
    return {"looks": None, "first_look": 1} if starts_late else {"looks": None}


def _lift_change(remedies: Iterable[Remedy]) -> float | None:
    changes = [remedy.detectable_lift_change for remedy in remedies if remedy.detectable_lift_change is not None]
    return median(changes) if changes else None


def _name(settings: dict[str, Any]) -> str:
    return json.dumps(settings, sort_keys=True)
