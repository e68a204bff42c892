"""Sends each channel what it hasn't heard yet."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from filelock import FileLock, Timeout

from aavalid.alerts.announcements import record, told_to
from aavalid.alerts.channels import Channel, channels_of
from aavalid.alerts.message import Message, compose
from aavalid.alerts.news import News, find_news
from aavalid.history.file import HistoryError
from aavalid.history.series import take_snapshot
from aavalid.history.store import History
from aavalid.model.catalog import Catalog

_SECONDS_PER_CHANNEL = 60  # Apprise's own time limit


@dataclass(frozen=True)
class Delivery:
    sent: list[str] = field(default_factory=list)
    """The channels that took a message."""
    failures: list[str] = field(default_factory=list)
    """Sentences that hold no secret. The next run tries again."""


def send_news(catalog: Catalog, history: History, senders: Mapping[str, Callable[[Message], None]]) -> Delivery:
    """Sends to the catalog's Apprise URLs, and to its blocks through the senders, which raise if they fail."""
    channels = channels_of(catalog.alerts, senders)
    delivery = Delivery()
    if not channels:
        return delivery
    # Overlapping runs take turns, so the second finds the news told. The history is free while messages travel.
    turn = FileLock(history.file.beside("alerts.lock"), timeout=_SECONDS_PER_CHANNEL * len(channels))
    try:
        with history.file.explaining("write"):
            try:
                turn.acquire()
            except Timeout:
                raise HistoryError("Another run is still sending alerts.") from None
        _send(catalog, history, channels, delivery)
    except HistoryError as fault:
        delivery.failures.append(f"{fault} The next run sends any alert that isn't marked as sent.")
    finally:
        turn.release()
    return delivery


def _send(catalog: Catalog, history: History, channels: Iterable[Channel], delivery: Delivery) -> None:
    outbox = []
    with history.writing() as ledger:
        snapshot = take_snapshot(ledger, None)
        for channel in channels:
            found = [
                item for item in find_news(snapshot, told_to(ledger.db, channel.key)) if _is_for(channel, item, catalog)
            ]
            # Starts are noted first, so that a channel hears of an episode that ends before it is back up.
            noted = [item for item in found if not (item.is_over and item.is_worth_telling)]
            record(ledger.db, channel.key, noted, delivered=False)
            if news := [item for item in found if item.is_worth_telling]:
                outbox.append((channel, news))
    for channel, news in outbox:
        if fault := channel.deliver(compose(catalog, snapshot.as_of, news, channel.fits, channel.needs_markdown)):
            delivery.failures.append(f"The alert to {channel.name} failed: {fault}. The next run tries again.")
            continue
        delivery.sent.append(channel.name)
        with history.writing() as ledger:
            record(ledger.db, channel.key, news, delivered=True)


def _is_for(channel: Channel, item: News, catalog: Catalog) -> bool:
    """A channel hears the end of what it was told, even if the metric has changed hands."""
    owner = catalog.metrics[item.trouble.metric].owner
    return item.is_over or (owner if owner in catalog.alerts.by_owner else None) in channel.owners
