"""One run's news as one message."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from urllib.parse import quote, urlencode

from aavalid.alerts.escaping import escaped_name
from aavalid.alerts.news import Heading, News
from aavalid.model.catalog import Catalog
from aavalid.model.grouping import grouped

_ROOM_FOR_SENTENCES = 0.75  # The rest of a full message lists the other incidents by name.


@dataclass(frozen=True)
class Message:
    title: str
    body: str


@dataclass(frozen=True)
class _Incident:
    subjects: list[list[News]]
    """Each subject's news, such as that of a metric's splits and segments. Both levels are sorted worst first."""

    @property
    def lead(self) -> News:
        return self.subjects[0][0]


def compose(
    catalog: Catalog, as_of: date, news: Sequence[News], fits: Callable[[Message], bool], as_markdown: bool = False
) -> Message:
    """Where not all of it fits, the worst incidents keep their sentences, the next are named and the rest counted."""
    found = _incidents(news)
    counts = Counter(incident.lead.heading for incident in found for _ in incident.subjects)
    title = f"aavalid {as_of}: " + ", ".join(heading.counted(count) for heading, count in counts.items())
    stories = [(_owners(incident), incident.lead.story(incident.subjects)) for incident in found]
    line_break = "\n\n" if as_markdown else "\n"

    def link(label: str, page: str) -> str:
        """With no address that readers can open, there is no link."""
        if not catalog.report_url:
            return ""
        address = f"{catalog.report_url.removesuffix('index.html').rstrip('/')}/{page}"
        return f"[{label}]({quote(address, safe=':/?=&%+#~')})" if as_markdown else address

    report = f"Report: {link('open it', _index_for(catalog, news))}" if catalog.report_url else ""

    def message(detailed: int, named: int) -> Message:
        by_owner: dict[str, list[str]] = defaultdict(list)
        for place, (owners, story) in enumerate(stories[:named]):
            is_detailed = place < detailed
            lines = [f"• {story.detailed}", link("Details", story.page)] if is_detailed else [f"• {story.brief}"]
            by_owner[owners] += filter(None, lines)
        groups = [line_break.join([owners, *lines]) for owners, lines in by_owner.items()]
        left_out = sum(len(incident.subjects) for incident in found[named:])
        more = f"And {left_out:,} more. " if named and left_out else ""
        return Message(title, "\n\n".join([*groups, more + report]).strip())

    def most(build: Callable[[int], Message]) -> int:
        return bisect_left(range(1, len(found) + 1), True, key=lambda count: not fits(build(count)))

    detailed = most(lambda count: message(count, count))
    if detailed == len(found):
        return message(detailed, detailed)
    beside_all_names = most(lambda count: message(count, len(found)))
    detailed = min(detailed, max(1, beside_all_names, int(_ROOM_FOR_SENTENCES * detailed)))
    shortened = message(detailed, most(lambda count: message(detailed, count)))
    return shortened if shortened.body and fits(shortened) else Message(title, "See the report.")


def _owners(incident: _Incident) -> str:
    if incident.lead.heading is Heading.SETTINGS:
        return "For the whole catalog"
    owners = sorted({own[0].owner for own in incident.subjects if own[0].owner})
    return f"Owner: {escaped_name(', '.join(owners))}" if owners else "No owner"


def _index_for(catalog: Catalog, news: Sequence[News]) -> str:
    """An owner with channels of their own is led to their own view."""
    owner, *others = {item.owner for item in news}
    is_own_view = not others and owner in catalog.alerts.owners
    return f"index.html?{urlencode({'owner': owner})}" if is_own_view else "index.html"


def _incidents(news: Sequence[News]) -> list[_Incident]:
    """Subjects that have the same fault are told of once. The worst incident comes first."""
    worst_first = sorted(news, key=lambda item: (list(Heading).index(item.heading), item.rank, item.key))
    by_subject = grouped(worst_first, lambda item: (item.heading, item.subject))
    together = grouped(by_subject.values(), lambda items: (items[0].heading, items[0].incident))
    return [_Incident(subjects) for subjects in together.values()]
