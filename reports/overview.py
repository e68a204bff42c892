"""What the index shows: the tally, the news, what could not be checked, and the grid."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property

from aavalid.history.episodes import incident_of
from aavalid.messages.descriptions import brief_analysis, pending_change
from aavalid.model.findings import Finding, findings
from aavalid.model.grouping import grouped
from aavalid.model.tracked import TrackedResult
from aavalid.reports import standings
from aavalid.reports.checks import Check, MetricChecks, by_metric
from aavalid.reports.standings import Label
from aavalid.reports.strips import Strips

_SPLIT_COLUMNS = 3

MetricGroup = list[MetricChecks]
"""The metrics of one incident, which broke or failed together. One source can fail hundreds."""


@dataclass(frozen=True)
class SharedRemedy:
    description: str
    metrics: list[MetricChecks]
    """Those that it makes valid, at every split and segment that is broken."""


@dataclass(frozen=True)
class GridRow:
    """A metric in the grid. Its segments are summed up here, and listed on its page."""

    checks: MetricChecks
    cells: list[list[tuple[Check, list[Check]]]]
    """By column: each comparison of the whole metric, with its segments that are broken there."""

    @property
    def worst(self) -> Check:
        return self.checks[0]

    @cached_property
    def standing(self) -> Label:
        return standings.standing_of(self.checks)

    @cached_property
    def labels(self) -> list[Label]:
        return [self.standing, *standings.remarks_on(self.checks)]

    @property
    def filter_values(self) -> list[str]:
        """What the `verdict` filter finds it under: its labels, and the faults of its splits and segments."""
        faults = {
            state for check in self.checks for state in (check.state, check.result and check.result.metric_verdict)
        }
        others = {
            **{state: state in faults for state in ("invalid", "untestable", "error", "suspect")},
            "broken": self.standing in standings.BROKEN,
            "stale": any(check.is_old for check in self.checks),
            "peeking": any(check.result and check.result.has_settings_fault for check in self.checks),
        }
        return [*(label.key for label in self.labels), *(value for value, applies in others.items() if applies)]

    @property
    def highest_rate(self) -> float:
        rates = (check.own_result.false_positive_rate or 0 for check in self.checks if check.own_result)
        return max(rates, default=0)

    @cached_property
    def analysis(self) -> str:
        results = (check.result or check.fault for check in self.checks)
        return next((brief_analysis(result) for result in results if result), "")

    @property
    def segments(self) -> list[str]:
        return sorted({check.segment for check in self.checks if check.segment})


class Overview:
    def __init__(self, checks: list[Check]) -> None:
        """`checks` come worst first, and every list keeps that order."""
        self._checks = checks
        self.columns = _columns(checks)
        self.rows = [_row(own, self.columns) for own in by_metric(checks)]
        self.strips = Strips.of(check.series.timeline for check in checks if check.series)
        self.counts = Counter(label.key for row in self.rows for label in row.labels)
        self.row_of = {row.worst.key.metric: place for place, row in enumerate(self.rows)}
        """The script hides whatever belongs to a row that the filters hide."""

    @cached_property
    def news(self) -> list[MetricGroup]:
        return _incidents(self._broken(*standings.NEWS))

    @cached_property
    def still_broken(self) -> list[MetricGroup]:
        return _incidents(self._broken(standings.STILL_BROKEN))

    @cached_property
    def broken(self) -> list[MetricChecks]:
        """The metrics that someone should act on."""
        return self._broken(*standings.NEWS, standings.STILL_BROKEN)

    def having(self, label: Label) -> list[MetricChecks]:
        """The metrics with that label, each with the splits and segments that earn it."""
        return [[check for check in row.checks if label.applies(check)] for row in self.rows if label in row.labels]

    @cached_property
    def unchecked(self) -> list[MetricGroup]:
        groups = grouped((check for check in self._checks if not check.is_current), _why_unchecked)
        return [by_metric(group) for _, group in sorted(groups.items(), key=lambda item: item[0][0])]

    @cached_property
    def failed_reruns(self) -> list[MetricGroup]:
        failed = (check for check in self._checks if check.failed_rerun)
        return [by_metric(group) for group in grouped(failed, lambda one: _incident(one, one.failed_rerun)).values()]

    @property
    def pending_changes(self) -> dict[str | None, list[MetricChecks]]:
        """The metrics that wait for each change on their platform, by its sentence."""
        waiting = (check for checks in self.having(standings.PENDING) for check in checks)
        groups = grouped(waiting, lambda check: pending_change(check.result.analysis) if check.result else None)
        return {text: by_metric(group) for text, group in groups.items()}

    @cached_property
    def findings(self) -> list[Finding]:
        return findings(check.result for check in self._checks if check.result)

    def awaits_first_night(self, finding: Finding) -> bool:
        """Whether the catalog has taken the finding's change since its metrics were last checked."""
        edited = {
            check.key.metric for check in self._checks if any(e.key in finding.settings for e in check.pending_edits)
        }
        return edited.issuperset(finding.metrics or finding.affected)

    @staticmethod
    def shared_remedy(metrics: list[MetricChecks]) -> SharedRemedy | None:
        """The remedy that fixes the most of these metrics, if any fixes two. Of equals, the best ranked."""
        fixed: dict[str, list[MetricChecks]] = defaultdict(list)
        ranks: Counter[str] = Counter()
        for checks in metrics:
            worst, *others = (_remedy_names(check) for check in checks)
            for rank, name in enumerate(worst):
                if all(name in other for other in others):
                    fixed[name].append(checks)
                    ranks[name] += rank
        best = max(fixed, key=lambda name: (len(fixed[name]), -ranks[name]), default=None)
        return SharedRemedy(best, fixed[best]) if best and len(fixed[best]) > 1 else None

    @cached_property
    def usual_analysis(self) -> str:
        counts = Counter(row.analysis for row in self.rows if row.analysis)
        return max(counts, key=counts.__getitem__, default="")

    def own_analysis(self, row: GridRow) -> str:
        """Without the last parts, such as the rule and the platform, where every metric has the same."""
        return row.analysis.removesuffix(self._shared_ending)

    @cached_property
    def _shared_ending(self) -> str:
        parts = self.usual_analysis.split(", ")
        endings = (f", {', '.join(parts[start:])}" for start in range(1, len(parts)))
        analyses = {row.analysis for row in self.rows if row.analysis}
        return next((ending for ending in endings if all(each.endswith(ending) for each in analyses)), "")

    @cached_property
    def owners(self) -> list[str]:
        return sorted({row.worst.listing.owner for row in self.rows if row.worst.listing.owner}, key=str.casefold)

    @property
    def has_unowned(self) -> bool:
        return any(not row.worst.listing.owner for row in self.rows)

    @property
    def tags(self) -> list[str]:
        return sorted({tag for row in self.rows for tag in row.worst.listing.tags}, key=str.casefold)

    @property
    def headline(self) -> str:
        """filters.js words it in the same way for a filtered view."""
        told = [label for label in standings.HEADLINE_ORDER if self.counts[label.key]]
        if told and told[0] in standings.NEWS:
            told = [label for label in told if label is not standings.STILL_BROKEN]
        clauses: list[str] = []
        for label in told:
            assert label.verbs
            count = self.counts[label.key]
            noun = "" if clauses else " metric" if count == 1 else " metrics"
            clauses.append(f"{count:,}{noun} {label.verbs[count > 1]}")
        if clauses:
            return ", and ".join(filter(None, [", ".join(clauses[:-1]), clauses[-1]]))
        if self.counts[standings.VALID.key] < len(self.rows):
            return "Nothing new broke"
        return "The metrics are valid, but their settings are not" if self.findings else "Every metric is valid"

    def _broken(self, *labels: Label) -> list[MetricChecks]:
        return [[check for check in row.checks if check.is_broken] for row in self.rows if row.standing in labels]


def _remedy_names(check: Check) -> list[str]:
    """A remedy that changes the question, or that the catalog may have taken already, is not advice for a group."""
    remedies = check.own_result.remedies if check.own_result and not check.pending_edits else None
    return [remedy.description for remedy in remedies or () if not remedy.changes_question]


def _incidents(metrics: Iterable[MetricChecks]) -> list[MetricGroup]:
    return list(grouped(metrics, lambda checks: _incident(checks[0], checks[0].result)).values())


def _incident(check: Check, result: TrackedResult | None) -> Hashable:
    assert check.series
    assert result
    return incident_of(result, check.series.definition.source)


def _why_unchecked(check: Check) -> tuple[int, Hashable]:
    """Errors come first, then suspect loads, older verdicts, and metrics that were never checked."""
    if check.fault:
        return int(bool(check.fault.suspect)), _incident(check, check.fault)
    return (2, check.age_days) if check.result else (3, None)


def _columns(checks: list[Check]) -> list[str]:
    """The commonest splits get a column each; any others share the last."""
    counts = Counter(split for split, _ in {(_split_of(check), check.key.metric) for check in checks})
    common = sorted(counts, key=lambda split: (-counts[split], split))
    return common if len(common) <= _SPLIT_COLUMNS else [*common[: _SPLIT_COLUMNS - 1], "Other splits"]


def _row(checks: MetricChecks, columns: list[str]) -> GridRow:
    wholes = sorted((check for check in checks if not check.segment), key=lambda check: check.split)
    cells = grouped(wholes, lambda check: _split_of(check) if _split_of(check) in columns else columns[-1])
    broken = grouped((check for check in checks if check.segment and check.is_broken), lambda check: check.split)
    return GridRow(checks, [[(one, broken.get(one.split, [])) for one in cells.get(column, [])] for column in columns])


def _split_of(check: Check) -> str:
    return check.key.comparison.split.label
