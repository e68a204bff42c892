"""Makes users' text harmless in any chat service or e-mail."""

import re
import unicodedata
from collections.abc import Sequence

_SENTENCE_LENGTH = 700
_NAME_LENGTH = 100
_MOST_NAMES = 12

# Each service has its own escapes, and a Prefect block applies none, so active characters become look-alikes.
_LOOK_ALIKES = str.maketrans("@<>*`~|\\", "＠‹›∗'∼∣⧵")  # noqa: RUF001
_EMPHASIS = re.compile(r"(?<![^\W_])_|_(?![^\W_])")  # An underscore inside a word is never emphasis.
# A space of no width breaks up links, HTML entities and the names of channels.
_NEEDS_BREAK = re.compile(r"(?<=\])(?=[(\[:])|(?<=:)(?=//)|(?<=&)(?=#?\w+;)|(?<=#)(?=\w)")


def escaped(text: str, limit: int = _SENTENCE_LENGTH) -> str:
    """One line of at most about `limit` characters that reads the same, with no mention, markup or link."""
    if len(text) > limit:
        text = text[: limit - 1] + "…"
    printable = "".join(" " if unicodedata.category(letter).startswith("C") else letter for letter in text)
    text = " ".join(printable.split()).translate(_LOOK_ALIKES)
    return _NEEDS_BREAK.sub("\N{ZERO WIDTH SPACE}", _EMPHASIS.sub("\N{FULLWIDTH LOW LINE}", text))


def escaped_name(name: str) -> str:
    return escaped(name, _NAME_LENGTH)


def escaped_names(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(map(escaped_name, names[:_MOST_NAMES])) + more
