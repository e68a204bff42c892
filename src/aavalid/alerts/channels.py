"""Where messages go. A webhook's address is its secret, so it reaches no log, error or history."""

import hashlib
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat
from apprise.conversion import convert_between
from apprise.plugins.pagerduty import NotifyPagerDuty
from apprise.plugins.workflows import NotifyWorkflows
from pydantic import SecretStr

from aavalid.alerts.message import Message
from aavalid.errors import AavalidError
from aavalid.model.alerting import Alerts

_LONGEST_MESSAGE = 6_000  # Nobody reads more, whatever the service takes.
# A Prefect block doesn't say what it takes. Discord takes 2,000 characters, with the title and any escapes.
_BLOCK_LENGTH = 1_600
_PAGERDUTY_LENGTH = 1_024  # Apprise 1 doesn't know it.
_SHORTER_BLOCKS = {"pager-duty-webhook": _PAGERDUTY_LENGTH}
_LOGGERS_THAT_SHOW_URLS = ("apprise", "urllib3.connection", "urllib3.connectionpool", "urllib3.poolmanager", "httpx")
_STATUS = re.compile(r"(?:error[= ]'?|status(?: code)?[=: ]+|HTTP Error )([345]\d\d)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Channel:
    name: str
    """What errors call it."""
    key: str
    """What the history remembers it by."""
    send: Callable[[Message], None]
    fits: Callable[[Message], bool]
    needs_markdown: bool = False
    owners: frozenset[str | None] = frozenset()
    """Whose news it takes. None stands for every metric whose owner has no channel."""

    def deliver(self, message: Message) -> str | None:
        """Gives what went wrong, if anything. A library's error may quote the URL, so only its HTTP status is kept."""
        with _captured_logs() as logged:
            try:
                self.send(message)
            except Exception as fault:
                status = _STATUS.search("\n".join([str(fault), *logged]))
                cause = str(fault) if isinstance(fault, AavalidError) else type(fault).__name__
                return f"{cause} (HTTP {status[1]})" if status else cause
        return None


def channels_of(alerts: Alerts, senders: Mapping[str, Callable[[Message], None]]) -> list[Channel]:
    """`senders` are by block name. A channel that several owners share is one channel, so it gets one message."""
    channels: dict[str, Channel] = {}
    for owner, own in alerts.by_owner.items():
        whose = f" of {owner}" if owner else ""
        listed = [_apprise_channel(f"URL {place}{whose}", url) for place, url in enumerate(own.urls, start=1)]
        for channel in [*listed, *(_block_channel(block, senders[block]) for block in own.blocks)]:
            known = channels.get(channel.key, channel)
            channels[channel.key] = replace(known, owners=known.owners | {owner})
    return list(channels.values())


def _block_channel(name: str, send: Callable[[Message], None]) -> Channel:
    length = _SHORTER_BLOCKS.get(name.partition("/")[0], _BLOCK_LENGTH)
    return Channel(name, name, send, lambda message: len(message.title) + len(message.body) < length)


def _apprise_channel(place: str, url: SecretStr) -> Channel:
    client = Apprise(asset=AppriseAsset(app_id="aavalid", app_desc="aavalid", async_mode=False))
    with _captured_logs():
        client.add(url.get_secret_value())
    services = list(client)
    # A Teams card shows a bare address as text, and only a Markdown link as a link.
    needs_markdown = bool(services) and all(isinstance(service, NotifyWorkflows) for service in services)
    body_format = NotifyFormat.MARKDOWN if needs_markdown else NotifyFormat.TEXT

    def send(message: Message) -> None:
        if not client:
            raise AavalidError("Apprise doesn't understand the URL")
        if not client.notify(message.body, message.title, body_format=body_format):
            raise AavalidError("the service couldn't be reached, or refused the message")

    def fits(message: Message) -> bool:
        return len(message.body) <= _LONGEST_MESSAGE and all(
            _fits_service(one, message, body_format) for one in services
        )

    # A slow hash, since the history gets passed around and the URL may hold a weak password.
    key = hashlib.pbkdf2_hmac("sha256", url.get_secret_value().encode(), b"aavalid", 100_000, dklen=8).hex()
    name = " ".join([place, *(f"({service.service_name})" for service in services)])
    return Channel(name, key, send, fits, needs_markdown)


def _fits_service(service: NotifyBase, message: Message, body_format: NotifyFormat) -> bool:
    """Counts bytes, as the strictest services do, once Apprise has escaped the text."""
    counts_title = service.title_maxlen <= 0 or service.overflow_amalgamate_title
    text = f"**{message.title}**\r\n{message.body}" if counts_title else message.body
    sent = convert_between(body_format, service.notify_format, text)  # type: ignore[no-untyped-call]
    return len(sent.encode()) <= (_PAGERDUTY_LENGTH if isinstance(service, NotifyPagerDuty) else service.body_maxlen)


@contextmanager
def _captured_logs() -> Iterator[list[str]]:
    """Keeps the libraries' log lines, which may show the URL, out of every log. Gives their warnings."""
    lines: list[str] = []

    def capture(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            lines.append(record.getMessage())
        return False

    loggers = [logging.getLogger(name) for name in _LOGGERS_THAT_SHOW_URLS]
    for logger in loggers:
        logger.addFilter(capture)
    try:
        yield lines
    finally:
        for logger in loggers:
            logger.removeFilter(capture)
