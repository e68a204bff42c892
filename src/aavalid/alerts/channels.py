"""Where messages go. A webhook's address is its secret, so it reaches no log, error or history."""

import hashlib
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from apprise import Apprise, AppriseAsset, NotifyFormat
from pydantic import SecretStr

from aavalid.alerts.message import Message
from aavalid.errors import AavalidError

# Discord takes 2,000 characters, with the title and any escapes. Most services take far more.
_SHORT_MESSAGE = 1_600
_LONG_MESSAGE = 6_000
_LOGGERS_THAT_SHOW_URLS = ("apprise", "urllib3.connection", "urllib3.connectionpool", "urllib3.poolmanager", "httpx")
_STATUS = re.compile(r"(?:error[= ]'?|status(?: code)?[=: ]+|HTTP Error )([345]\d\d)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Channel:
    name: str
    """For people."""
    key: str
    """For the history."""
    send: Callable[[Message], None]
    length: int = _SHORT_MESSAGE

    def deliver(self, message: Message) -> str | None:
        """What went wrong, if anything. Others' error text may quote the address, so only a status is taken from it."""
        with _logs_held_back() as logged:
            try:
                self.send(message)
            except Exception as fault:
                status = _STATUS.search("\n".join([str(fault), *logged]))
                cause = str(fault) if isinstance(fault, AavalidError) else type(fault).__name__
                return f"{cause} (HTTP {status[1]})" if status else cause
        return None


def apprise_channel(position: int, url: SecretStr) -> Channel:
    client = Apprise(asset=AppriseAsset(app_id="aavalid", app_desc="aavalid", async_mode=False))
    with _logs_held_back():
        client.add(url.get_secret_value())

    def send(message: Message) -> None:
        if not client:
            raise AavalidError("Apprise doesn't understand the URL")
        if not client.notify(message.body, message.title, body_format=NotifyFormat.TEXT):
            raise AavalidError("the service couldn't be reached, or refused the message")

    is_roomy = all(service.body_maxlen > _LONG_MESSAGE for service in client)
    # A slow hash, since the history gets passed around and the URL may hold a weak password.
    key = hashlib.pbkdf2_hmac("sha256", url.get_secret_value().encode(), b"aavalid", 100_000, dklen=8).hex()
    name = " ".join([f"URL {position}", *(f"({service.service_name})" for service in client)])
    return Channel(name, key, send, _LONG_MESSAGE if is_roomy else _SHORT_MESSAGE)


@contextmanager
def _logs_held_back() -> Iterator[list[str]]:
    lines: list[str] = []

    def hold_back(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            lines.append(record.getMessage())
        return False

    loggers = [logging.getLogger(name) for name in _LOGGERS_THAT_SHOW_URLS]
    for logger in loggers:
        logger.addFilter(hold_back)
    try:
        yield lines
    finally:
        for logger in loggers:
            logger.removeFilter(hold_back)
