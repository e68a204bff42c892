"""Makes users' text harmless in any chat service or e-mail."""

import re
import unicodedata

# Each service has its own escapes, and a Prefect block applies none, so active characters become look-alikes.
_LOOK_ALIKES = str.maketrans("@<>*`~|\\", "＠‹›∗ˋ∼∣⧵")  # noqa: RUF001
_ACTIVE_IN_CONTEXT = [
    (re.compile(r"(?<![^\W_])_|_(?![^\W_])"), "＿"),  # noqa: RUF001  # One inside a word is never emphasis.
    (
        re.compile(r"(?<=\])(?=[(\[:])|(?<=:)(?=//)|(?<=&)(?=#?\w+;)|(?<=#)(?=\w)"),
        "\u200b",
    ),  # Links, entities, channels.
]


def inert(text: str, limit: int = 500) -> str:
    """One line of at most about `limit` characters that reads the same, with no mention, markup or link."""
    if len(text) > limit:
        text = text[: limit - 1] + "…"
    printable = "".join(" " if unicodedata.category(letter).startswith("C") else letter for letter in text)
    text = " ".join(printable.split()).translate(_LOOK_ALIKES)
    for pattern, replacement in _ACTIVE_IN_CONTEXT:
        text = pattern.sub(replacement, text)
    return text
