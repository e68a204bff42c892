"""Sends each channel what it hasn't heard yet."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from aavalid.alerts.announcements import record, told_to
from aavalid.alerts.channels import Channel, channels_of
from aavalid.alerts.kinds import find_news
from aavalid.alerts.message import Message, compose
from aavalid.alerts.news import Forget, News
from aavalid.history.file import HistoryError
from aavalid.history.ledger import Ledger
from aavalid.history.series import take_snapshot
from aavalid.history.store import History
from aavalid.model.catalog import Catalog

_SECONDS_PER_CHANNEL = 60  # Apprise's own time limit


def send_news(catalog: Catalog, history: History, senders: Mapping[str, Callable[[Message], None]]) -> list[str]:
    """Sends to the catalog's Apprise URLs, and to its blocks through the senders, which raise if they fail.

    Gives each failure as a sentence that holds no secret.
    """
    if not (channels := channels_of(catalog.alerts, senders)):
        return []
    failures = []
    try:
        # Overlapping runs take turns, so the second finds the news told. The history is free while messages travel.
        with history.turn("alerts", _SECONDS_PER_CHANNEL * len(channels)):
            outbox, delivered = history.update(partial(_outbox, catalog, channels)), {}
            try:
                for channel, news, message in outbox:
                    if fault := channel.deliver(message):
                        failures.append(f"The alert to {channel.name} failed: {fault}. The next run tries again.")
                    else:
                        delivered[channel.key] = news
            finally:
                if delivered:  # In one write for all channels, since in a bucket each write uploads the index.
                    history.update(partial(_mark_delivered, delivered))
    except HistoryError as fault:
        failures.append(f"{fault} The next run sends any alert that isn't marked as sent.")
    return failures


def _outbox(catalog: Catalog, channels: Sequence[Channel], ledger: Ledger) -> list[tuple[Channel, list[News], Message]]:
    """Starts are recorded before they are sent, so that a channel that is down still hears of the episode's end."""
    snapshot, outbox = take_snapshot(ledger, None), []
    for channel in channels:
        found = find_news(snapshot, told_to(ledger.db, channel.key))
        news = [item for item in found if isinstance(item, News) and _is_for(channel, item, catalog)]
        forgotten = [item for item in found if isinstance(item, Forget)]
        record(ledger.db, channel.key, [*forgotten, *(item for item in news if not item.is_end)], delivered=False)
        if news:
            outbox.append((channel, news, compose(catalog, snapshot.as_of, news, channel.fits, channel.needs_markdown)))
    return outbox


def _mark_delivered(by_channel: Mapping[str, Sequence[News]], ledger: Ledger) -> None:
    for channel, news in by_channel.items():
        record(ledger.db, channel, news, delivered=True)


def _is_for(channel: Channel, item: News, catalog: Catalog) -> bool:
    """A channel hears the end of what it was told, even if the metric has another owner now."""
    return item.is_end or (item.owner if item.owner in catalog.alerts.by_owner else None) in channel.owners
