"""What the index shows: the news, what could not be checked, and the grid."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from aavalid.reports.checks import Check
from aavalid.reports.strips import Strips

_SPLIT_COLUMNS = 3
_Key = TypeVar("_Key", bound=Hashable)

Finding = list[Check]
"""One metric's splits and segments that are in the same trouble, worst first."""


@dataclass(frozen=True)
class Row:
    """A metric in the grid. Its segments are summed up here, and listed on its page."""

    checks: list[Check]
    cells: list[list[Check]]

    @property
    def lead(self) -> Check:
        return self.checks[0]

    @property
    def states(self) -> list[str]:
        """What the verdict filter finds it under. A night that failed doesn't hide the verdict that stands."""
        return sorted(
            {check.state for check in self.checks}
            | {check.result.verdict for check in self.checks if check.result}
            | {"stale" for check in self.checks if check.stale}
            | {"acknowledged" for check in self.checks if check.acknowledged}
        )

    @property
    def highest_rate(self) -> float:
        return max((check.result.false_positive_rate or 0 for check in self.checks if check.result), default=0)


@dataclass(frozen=True, kw_only=True)
class Overview:
    news: list[Finding]
    unchecked: list[list[Finding]]
    """Metrics that lack a current verdict for the same reason stand together, since one source can fail hundreds."""
    still_broken: list[Finding]
    acknowledged: list[Finding]
    borderline: list[Finding]
    recovered: list[Finding]
    columns: list[str]
    rows: list[Row]
    strips: Strips

    @property
    def valid_count(self) -> int:
        return sum(set(row.states) == {"valid"} for row in self.rows)

    @property
    def unchecked_count(self) -> int:
        return len({finding[0].catalog_metric for findings in self.unchecked for finding in findings})

    @property
    def owners(self) -> list[str]:
        return sorted({row.lead.metric.owner for row in self.rows if row.lead.metric.owner}, key=str.casefold)

    @property
    def tags(self) -> list[str]:
        return sorted({tag for row in self.rows for tag in row.lead.metric.tags}, key=str.casefold)


def overview(checks: list[Check]) -> Overview:
    judged = [(check, check.result) for check in checks if check.result]
    unchecked = grouped((check for check in checks if not check.is_current), _why_unchecked)
    columns = _columns(checks)
    return Overview(
        news=by_metric(check for check in checks if check.is_news),
        unchecked=[by_metric(unchecked[why]) for why in sorted(unchecked)],
        still_broken=by_metric(c for c in checks if c.is_broken and not (c.is_news or c.acknowledged)),
        acknowledged=by_metric(check for check in checks if check.acknowledged),
        borderline=by_metric(c for c, result in judged if result.verdict == "borderline" and not c.is_broken),
        recovered=by_metric(check for check, result in judged if result.change == "recovered" and check.is_current),
        columns=columns,
        rows=[_row(finding, columns) for finding in by_metric(checks)],
        strips=Strips.of(check.series.timeline for check in checks if check.series),
    )


def grouped(checks: Iterable[Check], key: Callable[[Check], _Key]) -> dict[_Key, list[Check]]:
    groups = defaultdict(list)
    for check in checks:
        groups[key(check)].append(check)
    return dict(groups)


def by_metric(checks: Iterable[Check]) -> list[Finding]:
    return list(grouped(checks, lambda check: check.catalog_metric).values())


def _why_unchecked(check: Check) -> tuple[int, str, str]:
    if fault := check.fault:
        return (1, check.catalog_metric, "") if fault.suspect else (0, str(fault.reason), str(fault.as_of))
    return (2, "", str(check.result.as_of)) if check.result else (3, "", "")


def _columns(checks: list[Check]) -> list[str]:
    """The commonest splits get a column each; any others share the last."""
    counts = Counter(split for split, _ in {(_split_of(check), check.catalog_metric) for check in checks})
    common = sorted(counts, key=lambda split: (-counts[split], split))
    return common if len(common) <= _SPLIT_COLUMNS else [*common[: _SPLIT_COLUMNS - 1], "Other splits"]


def _row(checks: list[Check], columns: list[str]) -> Row:
    wholes = sorted((check for check in checks if not check.segment), key=lambda check: check.split)
    cells = grouped(wholes, lambda check: _split_of(check) if _split_of(check) in columns else columns[-1])
    return Row(checks, [cells.get(column, []) for column in columns])


def _split_of(check: Check) -> str:
    """Without the arm's letter."""
    return check.split.partition(" ")[0]
