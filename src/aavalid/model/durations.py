"""Lengths of time, as users write them."""

import re
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator

DAY_SECONDS = 86_400
MAX_DAYS = 3_660
"""Ten years: longer than any experiment, so a larger value is a mistake."""

_UNITS = {
    **dict.fromkeys(["s", "sec", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hour", "hours"], 3_600),
    **dict.fromkeys(["d", "day", "days"], DAY_SECONDS),
    **dict.fromkeys(["w", "week", "weeks"], 7 * DAY_SECONDS),
}


@dataclass(frozen=True)
class Duration:
    seconds: int
    written: str = field(compare=False)
    """Such as '72h'."""

    def __str__(self) -> str:
        return self.written


def parse_duration(value: object) -> Duration | None:
    """Raises ValueError. A length of zero is None."""
    if value is None or isinstance(value, Duration):
        return value
    text = str(value).strip()
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([A-Za-z]+)", text)
    if not match or match[2] == "M" or match[2].lower() not in _UNITS:  # M may be meant as months
        raise ValueError(f"{value!r} is not a duration; write a number and s, m (minutes), h, d or w, such as 72h")
    seconds = Fraction(match[1]) * _UNITS[match[2].lower()]
    if seconds.denominator != 1 or seconds > MAX_DAYS * DAY_SECONDS:
        raise ValueError(f"{value!r} must be a whole number of seconds, and at most {MAX_DAYS:,} days")
    return Duration(int(seconds), text.lower()) if seconds else None


def _parse_length(value: object) -> Duration | None:
    duration = parse_duration(value)
    if duration is None and value is not None:
        raise ValueError(f"{value!r} would hold no event; give a length above zero, or leave the key out")
    return duration


_AS_WRITTEN = PlainSerializer(lambda duration: duration and duration.written)
Length = Annotated[Duration | None, PlainValidator(_parse_length, json_schema_input_type=str | None), _AS_WRITTEN]
Offset = Annotated[Duration | None, PlainValidator(parse_duration, json_schema_input_type=str | None), _AS_WRITTEN]
"""May be written as zero."""
