"""What the index shows: the news, what could not be checked, and the grid."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property

from aavalid.history.episodes import incident_of
from aavalid.messages.brief import brief_analysis
from aavalid.model.tracked import TrackedResult
from aavalid.reports.checks import Check, Finding, grouped
from aavalid.reports.strips import Strips

_SPLIT_COLUMNS = 3

Incident = list[Finding]
"""Metrics that are in one trouble together. One source can fail hundreds."""


@dataclass(frozen=True)
class Row:
    """A metric in the grid. Its segments are summed up here, and listed on its page."""

    checks: list[Check]
    cells: list[list[Check]]

    @property
    def lead(self) -> Check:
        return self.checks[0]

    @cached_property
    def states(self) -> list[str]:
        """What the verdict filter finds it under. It is valid only if all of it is, on the page's date."""
        if all(check.is_current and check.state == "valid" for check in self.checks):
            return ["valid"]
        states: set[str] = set()
        for check in self.checks:
            states |= {check.state, check.result.verdict if check.result else check.state}
            labels = {"broken": check.is_broken, "stale": check.is_old, "acknowledged": check.acknowledged}
            states |= {label for label, applies in labels.items() if applies}
        return sorted(states - {"valid"})

    @property
    def highest_rate(self) -> float:
        return max((check.result.false_positive_rate or 0 for check in self.checks if check.result), default=0)

    @cached_property
    def analysis(self) -> str:
        results = (check.result or check.fault for check in self.checks)
        return next((brief_analysis(result) for result in results if result), "")

    @property
    def segments(self) -> list[str]:
        return sorted({check.segment for check in self.checks if check.segment})


@dataclass(frozen=True, kw_only=True)
class Overview:
    news: list[Incident]
    unchecked: list[Incident]
    failed_reruns: list[Incident]
    still_broken: list[Incident]
    acknowledged: list[Incident]
    borderline: list[Incident]
    recovered: list[Incident]
    columns: list[str]
    rows: list[Row]
    strips: Strips

    @cached_property
    def row_of(self) -> dict[str, int]:
        """The script hides whatever belongs to a row that the filters hide."""
        return {row.lead.key.metric: place for place, row in enumerate(self.rows)}

    @property
    def valid_count(self) -> int:
        return sum(row.states == ["valid"] for row in self.rows)

    @cached_property
    def usual_analysis(self) -> str:
        counts = Counter(row.analysis for row in self.rows if row.analysis)
        return max(counts, key=counts.__getitem__, default="")

    @property
    def owners(self) -> list[str]:
        return sorted({row.lead.listing.owner for row in self.rows if row.lead.listing.owner}, key=str.casefold)

    @property
    def tags(self) -> list[str]:
        return sorted({tag for row in self.rows for tag in row.lead.listing.tags}, key=str.casefold)

    @staticmethod
    def leads(incidents: list[Incident]) -> list[Check]:
        """Each metric once, at its worst."""
        findings = (finding[0] for incident in incidents for finding in incident)
        return [checks[0] for checks in grouped(findings, lambda check: check.key.metric).values()]


def overview(checks: list[Check]) -> Overview:
    columns = _columns(checks)
    old_troubles = [check for check in checks if check.is_broken and not (check.is_news or check.acknowledged)]
    borderline = [c for c in checks if c.result and c.result.verdict == "borderline" and not c.is_broken]
    unchecked = grouped((check for check in checks if not check.is_current), _why_unchecked)
    reruns = grouped(
        (check for check in checks if check.failed_rerun), lambda check: _incident(check, check.failed_rerun)
    )
    return Overview(
        news=_incidents(check for check in checks if check.is_news),
        unchecked=[by_metric(group) for _, group in sorted(unchecked.items(), key=lambda item: item[0][0])],
        failed_reruns=[by_metric(group) for group in reruns.values()],
        still_broken=_incidents(old_troubles),
        acknowledged=_apart(check for check in checks if check.acknowledged),
        borderline=_apart(borderline),
        recovered=_apart(check for check in checks if check.recovery),
        columns=columns,
        rows=[_row(finding, columns) for finding in by_metric(checks)],
        strips=Strips.of(check.series.timeline for check in checks if check.series),
    )


def by_metric(checks: Iterable[Check]) -> list[Finding]:
    return list(grouped(checks, lambda check: check.key.metric).values())


def _apart(checks: Iterable[Check]) -> list[Incident]:
    return [[finding] for finding in by_metric(checks)]


def _incidents(checks: Iterable[Check]) -> list[Incident]:
    together: dict[Hashable, Incident] = defaultdict(list)
    for finding in by_metric(checks):
        together[_incident(finding[0], finding[0].result)].append(finding)
    return list(together.values())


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


def _row(checks: list[Check], columns: list[str]) -> Row:
    wholes = sorted((check for check in checks if not check.segment), key=lambda check: check.split)
    cells = grouped(wholes, lambda check: _split_of(check) if _split_of(check) in columns else columns[-1])
    return Row(checks, [cells.get(column, []) for column in columns])


def _split_of(check: Check) -> str:
    return check.key.comparison.split.label
