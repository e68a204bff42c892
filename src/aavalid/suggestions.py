"""What a mistyped name probably stands for."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_LISTED = 40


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
