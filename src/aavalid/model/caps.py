"""Caps, as users write them."""

import math
import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator


@dataclass(frozen=True)
class Percentile:
    share: float
    written: str
    """Such as 'p99'. It is part of a metric's stored definition, so it is kept as the user wrote it."""


def parse_cap(value: object) -> Percentile | float | None:
    if value is None or isinstance(value, Percentile):
        return value
    text = str(value).strip().lower()
    if re.fullmatch(r"p\d+(\.\d+)?", text) and 0 < float(text[1:]) < 100:
        return Percentile(float(text[1:]) / 100, text)
    if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", text) and math.isfinite(float(text)):
        return float(text)
    raise ValueError(f"{value!r} is not a cap; write a percentile between p0 and p100, such as p99, or a number")


Cap = Annotated[
    Percentile | float | None,
    PlainValidator(parse_cap, json_schema_input_type=float | str | None),
    PlainSerializer(lambda cap: cap.written if isinstance(cap, Percentile) else cap),
]
