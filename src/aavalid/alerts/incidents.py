"""News as incidents: metrics that are in one trouble together are told of once."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import date

from aavalid.alerts.news import News
from aavalid.history.episodes import incident_of
from aavalid.model.results import severity

STATES = ("broken", "still broken", "not checked", "recovered")
"""In the words of the report's headline: only a break of tonight is `broken`."""


@dataclass(frozen=True)
class Incident:
    state: str
    metrics: list[list[News]]
    """Each metric's splits and segments. The worst comes first, in both."""

    @property
    def lead(self) -> News:
        return self.metrics[0][0]


def incidents(news: Sequence[News], as_of: date) -> list[Incident]:
    """Worst first."""
    by_metric = defaultdict(list)
    for item in sorted(news, key=lambda item: (STATES.index(_state(item, as_of)), severity(item.result), item.trouble)):
        by_metric[_state(item, as_of), item.trouble.metric].append(item)
    together: dict[tuple[str, Hashable], list[list[News]]] = defaultdict(list)
    for (state, _), items in by_metric.items():
        lead = items[0]
        shared = incident_of(lead.result, lead.series.definition.source), lead.recovery
        together[state, shared].append(items)
    return [Incident(state, metrics) for (state, _), metrics in together.items()]


def _state(item: News, as_of: date) -> str:
    if item.is_over:
        return "recovered"
    if item.trouble.kind == "failing":
        return "not checked"
    return "broken" if item.result.broken_since == as_of else "still broken"
