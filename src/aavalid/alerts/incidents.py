"""News as incidents: subjects that have the same fault are told of once."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from aavalid.alerts.news import Heading, News


@dataclass(frozen=True)
class Incident:
    subjects: list[list[News]]
    """The news of each, such as a metric's splits and segments. The worst comes first, in both."""

    @property
    def lead(self) -> News:
        return self.subjects[0][0]


def incidents(news: Sequence[News]) -> list[Incident]:
    """Worst first."""
    by_subject = defaultdict(list)
    for item in sorted(news, key=lambda item: (list(Heading).index(item.heading), item.rank, item.key)):
        by_subject[item.heading, item.subject].append(item)
    together: dict[tuple[Heading, Hashable], list[list[News]]] = defaultdict(list)
    for (heading, _), items in by_subject.items():
        together[heading, items[0].incident].append(items)
    return [Incident(subjects) for subjects in together.values()]
