"""Numbers and lists, as sentences give them."""

from collections.abc import Sequence

SMALLEST_SHARE = 1e-5  # A smaller one is written as 'under 0.001%'.
_MOST_NAMED = 3
NOTABLE_CHANGE = 0.05  # In a lift. Less is within the simulation's noise, or lost in rounding.


def percent(share: float | None) -> str:
    if share is None:
        return "\N{EN DASH}"
    size = abs(share)
    if 0 < size < SMALLEST_SHARE:
        return "under 0.001%"
    if 0.995 <= size < 1:
        return f"{min(size, 0.999):.1%}" if share > 0 else f"{share:.1%}"
    return f"{100 * share:.2g}%" if size < 0.00995 else f"{share:.1%}" if size < 0.0995 else f"{share:,.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def capitalized(text: str) -> str:
    """`str.capitalize` would put the rest, such as a column's name, in lower case."""
    return text[:1].upper() + text[1:]


def with_full_stop(text: str) -> str:
    return text if text.endswith((".", "?")) else f"{text}."


def number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def listed(parts: Sequence[str]) -> str:
    return parts[0] if len(parts) == 1 else f"{', '.join(parts[:-1])} and {parts[-1]}"


def first_few(names: Sequence[str], noun: str) -> str:
    """Such as 'a, b, c and 4 other levels'."""
    more = [counted(len(names) - _MOST_NAMED, noun)] if names[_MOST_NAMED:] else []
    return listed([*names[:_MOST_NAMED], *more])


def p_value(value: float) -> str:
    return "p < 0.0001" if value < 1e-4 else f"p = {value:.2g}"
