"""One run's news as one plain-text message."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from aavalid.alerts.inert import inert
from aavalid.alerts.news import News
from aavalid.messages.page_names import page_path
from aavalid.messages.wording import sentence
from aavalid.model.catalog import Catalog
from aavalid.model.results import severity

_STATES = ("broken", "not checked", "recovered")
_NAME_LENGTH = 100


@dataclass(frozen=True)
class Message:
    title: str
    body: str


@dataclass(frozen=True)
class _Entry:
    owner: str
    brief: str
    detailed: str


def compose(catalog: Catalog, as_of: date, news: Sequence[News], length: int) -> Message:
    """Where the body would pass `length`, the worst keep their sentences, the next are named and the rest counted."""
    # A metric that can't run fails at every split, for the one reason.
    once = {(_state(item), _name(item)): item for item in reversed(news)}
    items = sorted(once.values(), key=lambda item: (_STATES.index(_state(item)), severity(item.result), _name(item)))
    entries = [_entry(catalog, item) for item in items]
    counts, everything = Counter(_state(item) for item in items), range(len(entries) + 1)

    def body(detailed: int, named: int) -> str:
        by_owner = defaultdict(list)
        for place, entry in enumerate(entries[:named]):
            by_owner[entry.owner].append(entry.detailed if place < detailed else entry.brief)
        groups = ["\n".join([owner, *lines]) for owner, lines in by_owner.items()]
        more = f"And {len(entries) - named:,} more. " if named < len(entries) else ""
        return "\n\n".join([*groups, f"{more}Report: {_link(catalog, 'index.html')}"])

    def fitting(room: float, detailed: int | None = None) -> int:
        return bisect_right(everything, room, key=lambda n: len(body(n if detailed is None else detailed, n))) - 1

    detailed = named = len(entries)
    if len(body(detailed, named)) > length:
        detailed = max(1, fitting(0.75 * length))
        named = max(detailed, fitting(length, detailed))
    summary = ", ".join(f"{counts[state]:,} {state}" for state in _STATES if counts[state])
    return Message(f"aavalid {as_of}: {summary}", body(detailed, named))


def _state(item: News) -> str:
    return "recovered" if item.is_over else "broken" if item.trouble.kind == "broken" else "not checked"


def _name(item: News) -> str:
    return item.result.metric if item.trouble.kind == "failing" else f"{item.result.metric} at {item.result.split}"


def _entry(catalog: Catalog, item: News) -> _Entry:
    owner = catalog.metrics[item.trouble.metric].owner
    since = f" since {item.result.broken_since}" if item.result.broken_since else ""
    heading = f"• {_state(item).capitalize()}{since}"
    return _Entry(
        owner=f"Owner: {inert(owner, _NAME_LENGTH)}" if owner else "No owner",
        brief=f"{heading}: {inert(_name(item), _NAME_LENGTH)}",
        detailed=f"{heading}. {inert(sentence(item.result), 700)}\n{_link(catalog, page_path(item.result.metric))}",
    )


def _link(catalog: Catalog, page: str) -> str:
    if catalog.report_url is None:
        return (catalog.report_dir / page).absolute().as_uri()
    return f"{catalog.report_url.removesuffix('index.html').rstrip('/')}/{page}"
