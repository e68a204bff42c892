"""What a name probably stands for."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

_MOST_LISTED = 40
_UNIT_ID = re.compile(r"(user|customer|visitor|account|member|player|client|device)[\W_]?(id|key)$", re.IGNORECASE)
_ANY_ID = re.compile(r"(?i:(^|[\W_])(uu?)?id)$|[a-z]I[Dd]$")


def closest(name: str, known: Iterable[str]) -> str | None:
    folded = {candidate.casefold(): candidate for candidate in known}
    close = get_close_matches(name.casefold(), folded, n=1, cutoff=0.7)
    return folded[close[0]] if close else None


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of an error message: the nearest known name, or else the choice."""
    names = list(known)
    if close := closest(name, names):
        return f"did you mean {close}?"
    if not names:
        return "there are none"
    return f"use one of {', '.join(names[:_MOST_LISTED])}{', ...' if len(names) > _MOST_LISTED else ''}"


def likely_ids(columns: Iterable[str]) -> list[str]:
    """The columns that are named like IDs, those that experiments usually randomise on first."""
    ids = [name for name in columns if _UNIT_ID.search(name) or _ANY_ID.search(name)]
    return sorted(ids, key=lambda name: not _UNIT_ID.search(name))
