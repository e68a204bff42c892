"""A condition on an ID's total, such as '>= 2', which makes a metric the share of IDs that meet it."""

import operator
import re
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

_COMPARISONS = {
    ">=": operator.ge,
    ">": operator.gt,
    "<=": operator.le,
    "<": operator.lt,
    "=": operator.eq,
    "!=": operator.ne,
}


@dataclass(frozen=True)
class Threshold:
    conditions: tuple[tuple[str, float], ...]
    """Each is a comparison and a number. All of them must hold."""

    def __str__(self) -> str:
        return ", ".join(f"{sign} {number:.15g}" for sign, number in self.conditions)

    def is_met_by(self, totals: Any) -> Any:
        """Takes a number, or an array of them."""
        met = True
        for sign, number in self.conditions:
            met = met & _COMPARISONS[sign](totals, number)
        return met


def parse_threshold(value: object) -> Threshold | None:
    """A bare number means at least that much. Raises ValueError."""
    if value is None or isinstance(value, Threshold):
        return value
    parts = "".join(str(value).split()).replace("<>", "!=").strip(",").split(",")
    matches = [re.fullmatch(r"([<>!]=|[<>=]?)(-?\d{1,15}(?:\.\d+)?)", part) for part in parts]
    # In 1,000 the comma is part of the number, so only a lone condition may go without its sign.
    if not all(match and (match[1] or len(parts) == 1) for match in matches):
        raise ValueError(f'{value!r} is not a threshold; write a number, or in quotes "> 50" or ">= 2, < 5"')
    threshold = Threshold(tuple((match[1] or ">=", float(match[2])) for match in matches if match))
    if threshold.is_met_by(0):
        raise ValueError(f"an ID with no events would meet {threshold}; test the opposite condition")
    return threshold


OptionalThreshold = Annotated[
    Threshold | None,
    PlainValidator(parse_threshold, json_schema_input_type=float | str | None),
    PlainSerializer(lambda threshold: threshold and str(threshold)),
]
