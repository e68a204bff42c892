"""One run's news as one message."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from urllib.parse import quote, urlencode

from aavalid.alerts.incidents import STATES, Incident, incidents
from aavalid.alerts.inert import inert
from aavalid.alerts.news import News
from aavalid.history.episodes import record_text
from aavalid.messages import wording
from aavalid.messages.page_names import page_path
from aavalid.model.catalog import Catalog

_NAME_LENGTH = 100
_SENTENCE_LENGTH = 700
_MOST_NAMES = 12
_ROOM_FOR_SENTENCES = 0.75  # The rest names the incidents that get none.


@dataclass(frozen=True)
class Message:
    title: str
    body: str


@dataclass(frozen=True)
class _Entry:
    owners: str
    metrics: int
    brief: str
    detailed: str
    link: str


def compose(
    catalog: Catalog, as_of: date, news: Sequence[News], fits: Callable[[Message], bool], as_markdown: bool = False
) -> Message:
    """Where not all of it fits, the worst incidents keep their sentences, the next are named and the rest counted."""
    found = incidents(news, as_of)
    counts = Counter(incident.state for incident in found for _ in incident.metrics)
    title = f"aavalid {as_of}: " + ", ".join(f"{counts[state]:,} {state}" for state in STATES if counts[state])
    entries = [_entry(catalog, incident) for incident in found]
    line_break = "\n\n" if as_markdown else "\n"

    def link(label: str, address: str) -> str:
        return f"[{label}]({quote(address, safe=':/?=&%+#~')})" if as_markdown else address

    report = f"Report: {link('open it', _address(catalog, _index_for(catalog, news)))}"

    def message(detailed: int, named: int) -> Message:
        by_owner: dict[str, list[str]] = defaultdict(list)
        for place, entry in enumerate(entries[:named]):
            lines = [entry.detailed, link("Details", entry.link)] if place < detailed else [entry.brief]
            by_owner[entry.owners] += lines
        groups = [line_break.join([owners, *lines]) for owners, lines in by_owner.items()]
        left_out = sum(entry.metrics for entry in entries[named:])
        more = f"And {left_out:,} more. " if named and left_out else ""
        return Message(title, "\n\n".join([*groups, more + report]))

    def most(build: Callable[[int], Message]) -> int:
        return bisect_left(range(1, len(entries) + 1), True, key=lambda count: not fits(build(count)))

    detailed = most(lambda count: message(count, count))
    if detailed == len(entries):
        return message(detailed, detailed)
    detailed = min(detailed, max(1, int(_ROOM_FOR_SENTENCES * detailed)))
    shortened = message(detailed, most(lambda count: message(detailed, count)))
    return shortened if fits(shortened) else Message(title, "See the report.")


def _entry(catalog: Catalog, incident: Incident) -> _Entry:
    lead, result = incident.lead, incident.lead.result
    owners = {catalog.metrics[items[0].trouble.metric].owner for items in incident.metrics} - {None}
    heading = f"• Broken since {result.broken_since}" if result.broken_since else f"• {incident.state.capitalize()}"
    parts = [wording.headline(result), lead.recovery.text] if lead.recovery else [wording.sentence(result)]
    sentences = [inert(part, _SENTENCE_LENGTH) for part in parts]
    if not result.is_unchecked:
        sentences += [_also(incident.metrics[0]), record_text(lead.series.timeline)]
        sentences.append(inert(f"Checked: {wording.describe(result)}."))

    if len(incident.metrics) == 1:
        brief = f"{heading}: {inert(result.metric if result.is_unchecked else _name(lead), _NAME_LENGTH)}"
    else:
        brief = heading = f"{heading}: {_together(incident)}"
    return _Entry(
        owners=f"Owner: {inert(', '.join(sorted(map(str, owners))), _NAME_LENGTH)}" if owners else "No owner",
        metrics=len(incident.metrics),
        brief=brief,
        detailed=" ".join(filter(None, [f"{heading}.", *sentences])),
        link=_address(catalog, page_path(result.metric)),
    )


def _together(incident: Incident) -> str:
    sources = {items[0].series.definition.source for items in incident.metrics}
    of_source = f" of the source {inert(min(sources))}" if len(sources) == 1 else ""
    cause = incident.lead.result.cause if incident.lead.result.broken_since else None
    why = f", for one cause, {cause.replace('_', ' ')}" if cause else ""
    names = _some([items[0].trouble.metric for items in incident.metrics])
    return f"{len(incident.metrics):,} metrics{of_source}{why} ({names})"


def _also(items: list[News]) -> str:
    """One metric's other splits and segments."""
    return f"Also {_some([_name(item) for item in items[1:]])}." if items[1:] else ""


def _name(item: News) -> str:
    return f"{item.result.metric} at {item.result.split}"


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(inert(name, _NAME_LENGTH) for name in names[:_MOST_NAMES]) + more


def _index_for(catalog: Catalog, news: Sequence[News]) -> str:
    """An owner with channels of their own is led to their own view."""
    owner, *others = {catalog.metrics[item.trouble.metric].owner for item in news}
    return (
        f"index.html?{urlencode({'owner': owner})}" if not others and owner in catalog.alerts.owners else "index.html"
    )


def _address(catalog: Catalog, page: str) -> str:
    root = catalog.report_url or catalog.report_dir.absolute().as_uri()
    return f"{root.removesuffix('index.html').rstrip('/')}/{page}"
