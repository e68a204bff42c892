"""The catalog's keys that hold secrets. A typo in YAML can turn a secret into a key, so keys there are secret too."""

import re
from collections.abc import Iterator

from aavalid.catalog.faults import Fault, Key

_SECRET_KEYS: tuple[Key, ...] = (("warehouse",), ("warehouse_options",), ("growthbook", "token"))
_ARGUMENT_NAME = re.compile(r"[A-Za-z_][\w.-]*")


def shown_key(key: Key) -> Key:
    """As much of a key as a message may name."""
    secret = next((secret for secret in _SECRET_KEYS if key[: len(secret)] == secret), None)
    if secret is None and key[:1] == ("alerts",):  # A channel's URL may have become a key.
        return tuple("..." if "://" in str(name) else name for name in key)
    return secret or key


def option_faults(options: object, key: Key = ("warehouse_options",)) -> Iterator[Fault]:
    """Entries that are probably part of a value. A driver would repeat their names in its error."""
    for name, value in options.items() if isinstance(options, dict) else ():
        if value is None or (len(key) == 1 and not _ARGUMENT_NAME.fullmatch(name)):
            yield Fault((*key, name), "an entry is not `name: value`; put a space after the colon, and quote the value")
        yield from option_faults(value, (*key, name))
