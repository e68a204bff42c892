"""Judges p-values by the size of their error, not by its significance."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from aavalid.stats.arrays import Floats
from aavalid.stats.limits import Alternative, Failure, Limits

MAX_UNDEFINED_SHARE = 0.01
_RISK = 0.01
_Z = 2.5758293035489  # The normal quantile of a 99% interval

Band = tuple[float, float]


@dataclass(frozen=True)
class Measure:
    """An estimate with its 99% interval, and the bands that it is held to."""

    estimate: float
    interval: Band
    valid: Band
    tolerated: Band

    def lies_in(self, band: Band) -> bool:
        return band[0] <= self.estimate <= band[1]

    def surely_in(self, band: Band) -> bool:
        return band[0] <= self.interval[0] and self.interval[1] <= band[1]

    def surely_outside(self, band: Band) -> bool:
        return self.interval[1] < band[0] or self.interval[0] > band[1]

    @property
    def is_high(self) -> bool:
        return self.estimate > self.valid[1]


@dataclass(frozen=True)
class Judgement:
    simulations: int
    undefined: int
    rate: Measure
    lower: Measure
    higher: Measure
    distance: Measure
    is_two_sided: bool

    @property
    def verdict(self) -> Literal["valid", "borderline", "invalid", "untestable"]:
        if self.undefined > MAX_UNDEFINED_SHARE * self.simulations:
            return "untestable"
        if any(measure.surely_outside(measure.tolerated) for measure in self._measures):
            return "invalid"
        # With few splits an estimate can land in the valid band by luck, so `invalid` must be ruled out too.
        if all(measure.lies_in(measure.valid) and measure.surely_in(measure.tolerated) for measure in self._measures):
            return "valid"
        return "borderline"

    @property
    def is_surely_valid(self) -> bool:
        return self.verdict == "valid" and all(measure.surely_in(measure.valid) for measure in self._measures)

    @property
    def is_surely_not_valid(self) -> bool:
        outside = any(measure.surely_outside(measure.valid) for measure in self._measures)
        return outside or wilson(self.undefined, self.simulations)[0] > MAX_UNDEFINED_SHARE

    @property
    def is_settled(self) -> bool:
        """No interval straddles a limit that would change the verdict."""
        low, high = wilson(self.undefined, self.simulations)
        if low <= MAX_UNDEFINED_SHARE < high:
            return False
        if self.verdict in ("invalid", "untestable") or self.is_surely_valid:
            return True
        return self.is_surely_not_valid and all(measure.surely_in(measure.tolerated) for measure in self._measures)

    @property
    def failure(self) -> Failure | None:
        """The worst harm among the measures that earned the verdict."""
        if self.verdict == "untestable":
            return None
        is_invalid = self.verdict == "invalid"
        faults = [each for each in self._measures if not each.lies_in(each.tolerated if is_invalid else each.valid)]
        rates = [measure for measure in faults if measure is not self.distance]
        rarer, commoner = sorted([self.lower, self.higher], key=lambda measure: measure.estimate)
        if self.rate.is_high and any(measure is self.rate for measure in rates):
            return "inflated"
        if rates and self.is_two_sided and commoner.interval[0] > 1.25 * rarer.interval[1]:
            return "lopsided"
        if rates:
            return "inflated" if any(measure.is_high for measure in rates) else "conservative"
        return "non_uniform" if faults else None

    @property
    def _measures(self) -> list[Measure]:
        """A one-sided test has one direction, whose rate is the false-positive rate."""
        return [self.rate, self.distance, *([self.lower, self.higher] if self.is_two_sided else [])]


def judge(
    p_values: Floats, is_loss: NDArray[np.bool_], alpha: float, alternative: Alternative, limits: Limits
) -> Judgement:
    """Splits whose p-value is NaN are left out and counted."""
    ordered = np.sort(p_values[~np.isnan(p_values)])
    defined, significant = len(ordered), p_values < alpha
    found = int(significant.sum())
    lower = {"greater": 0, "less": found}.get(alternative, int((significant & is_loss).sum()))

    def rate(count: int, nominal: float, valid: Band, tolerated: Band) -> Measure:
        bands = [(low * nominal, high * nominal) for low, high in (valid, tolerated)]
        return Measure(count / max(1, defined), wilson(count, defined), *bands)

    excess = np.arange(1, defined + 1) / max(1, defined) - ordered
    distance = float(max(excess.max(), 1 / defined - excess.min())) if defined else 1.0
    margin = math.sqrt(math.log(2 / _RISK) / (2 * max(1, defined)))  # Dvoretzky-Kiefer-Wolfowitz
    return Judgement(
        simulations=len(p_values),
        undefined=len(p_values) - defined,
        rate=rate(found, alpha, limits.valid_rate, limits.invalid_rate),
        lower=rate(lower, alpha / 2, limits.valid_direction, limits.invalid_direction),
        higher=rate(found - lower, alpha / 2, limits.valid_direction, limits.invalid_direction),
        distance=Measure(
            distance,
            (max(0, distance - margin), min(1, distance + margin)),
            (0, limits.valid_ks),
            (0, limits.invalid_ks),
        ),
        is_two_sided=alternative == "two-sided",
    )


def wilson(count: int, trials: int) -> Band:
    if trials == 0:
        return 0.0, 1.0
    middle, spread = count + _Z**2 / 2, _Z * math.sqrt(count * (trials - count) / trials + _Z**2 / 4)
    return max(0.0, (middle - spread) / (trials + _Z**2)), min(1.0, (middle + spread) / (trials + _Z**2))
