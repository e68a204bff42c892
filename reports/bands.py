"""The ranges of error rates that are valid, and that are borderline."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from aavalid.model.results import Result
from aavalid.reports.charts import Axis, Plane, Tick, share_axis
from aavalid.stats.verdict import Band

DIRECTIONS = {"lower": "false losses", "higher": "false wins"}
LEGEND = {"band": "valid rates", "tolerated": "borderline rates"}
_HEADROOM = 1.1


@dataclass(frozen=True)
class Bands:
    """The bands as rates. The catalog's `limits` give them as multiples of alpha."""

    valid: Band
    borderline: Band

    def shapes(self, plane: Plane, xs: tuple[float, float] | None = None) -> dict[str, str]:
        return {"tolerated": plane.box(xs, self.borderline), "band": plane.box(xs, self.valid)}

    def axis(self, *rates: ArrayLike) -> tuple[Axis, list[Tick]]:
        return share_axis(float(np.nanmax(np.concatenate([[_HEADROOM * self.borderline[1]], *rates]))))


def rate_bands(result: Result) -> Bands:
    return _bands(result, result.alpha, result.limits.valid_rate, result.limits.invalid_rate)


def direction_bands(result: Result) -> Bands | None:
    """A one-sided test errs in one direction only, so its rate says it all."""
    if not result.analysis.is_two_sided:
        return None
    return _bands(result, result.alpha / 2, result.limits.valid_direction, result.limits.invalid_direction)


def _bands(result: Result, promised: float, *multiples: Band) -> Bands:
    has_floor = result.analysis.promise == "alpha"
    return Bands(*((promised * low if has_floor else 0, promised * high) for low, high in multiples))
