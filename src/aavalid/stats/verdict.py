"""Judges p-values by the size of their error, not by its significance."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from aavalid.stats.arrays import Floats
from aavalid.stats.limits import Alternative, Failure, Limits
from aavalid.stats.rules.base import Calls

MAX_UNDEFINED_SHARE = 0.01
_RISK = 0.01
_LOPSIDED_RATIO = 1.25  # Between the two directions' rates, as between a valid rate's upper edge and alpha
_Z = 2.5758293035489  # The normal quantile of a 99% interval

Band = tuple[float, float]
SimulatedVerdict = Literal["valid", "borderline", "invalid", "untestable"]


class Promise(NamedTuple):
    """What a decision rule claims for A/A tests."""

    alpha: float
    alternative: Alternative = "two-sided"
    is_ceiling: bool = False
    """Any rate up to alpha keeps it."""
    is_uniform: bool = True
    """The p-values should be."""


@dataclass(frozen=True)
class BandedEstimate:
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

    def likely_outside(self, band: Band) -> bool:
        """By more than one standard error."""
        error = (self.interval[1] - self.interval[0]) / (2 * _Z)
        return self.estimate + error < band[0] or self.estimate - error > band[1]

    @property
    def is_high(self) -> bool:
        return self.estimate > self.valid[1]


@dataclass(frozen=True)
class Judgement:
    simulations: int
    undefined: int
    rate: BandedEstimate
    lower: BandedEstimate
    higher: BandedEstimate
    distance: BandedEstimate | None
    is_two_sided: bool
    floor: "Judgement | None" = None
    """Where the promise sets no lower limit, or peeking hides it: a one-look test of the same replicates.

    A metric that hardly ever reacts keeps any ceiling, so this test judges it from below.
    """

    @property
    def verdict(self) -> SimulatedVerdict:
        kept = self.promise_verdict
        return "invalid" if kept != "untestable" and self.floor and self.floor.insensitivity else kept

    @property
    def promise_verdict(self) -> SimulatedVerdict:
        """On the rule's own promise alone, without the floor."""
        if self.undefined > MAX_UNDEFINED_SHARE * self.simulations:
            return "untestable"
        if any(measure.surely_outside(measure.tolerated) for measure in self._measures):
            return "invalid"
        # With few replicates an estimate can land in the valid band by luck, so `invalid` must be ruled out too.
        if all(measure.lies_in(measure.valid) and measure.surely_in(measure.tolerated) for measure in self._measures):
            return "valid"
        return "borderline"

    @property
    def insensitivity(self) -> Failure | None:
        """How it is invalid from below, if it is. False positives that are far too few count, even if lopsided."""
        if self.promise_verdict != "invalid" or self.rate.is_high:
            return None
        if self.failure == "conservative" or self.rate.surely_outside(self.rate.tolerated):
            return "conservative"
        return "non_uniform" if self.distance and self.distance.surely_outside(self.distance.tolerated) else None

    @property
    def may_be_insensitive(self) -> bool:
        """Whether more replicates could show that it is."""
        if self.promise_verdict == "untestable" or self.insensitivity or self.rate.interval[0] > self.rate.valid[1]:
            return False
        is_uneven = self.distance is not None and not self.distance.surely_in(self.distance.tolerated)
        return is_uneven or self.rate.interval[0] < self.rate.tolerated[0]

    @property
    def is_surely_valid(self) -> bool:
        is_inside = all(measure.surely_in(measure.valid) for measure in self._measures)
        return self.verdict == "valid" and is_inside and not self._may_fail_floor

    @property
    def is_surely_not_valid(self) -> bool:
        outside = self.verdict == "invalid" or any(measure.surely_outside(measure.valid) for measure in self._measures)
        return outside or wilson(self.undefined, self.simulations)[0] > MAX_UNDEFINED_SHARE

    @property
    def is_likely_not_valid(self) -> bool:
        return self.is_surely_not_valid or any(measure.likely_outside(measure.valid) for measure in self._measures)

    @property
    def may_be_invalid(self) -> bool:
        """Whether more replicates could show that it is."""
        if self.verdict in ("invalid", "untestable"):
            return False
        return self._may_fail_floor or not all(each.surely_in(each.tolerated) for each in self._measures)

    @property
    def is_settled(self) -> bool:
        """No interval straddles a limit that would change the verdict."""
        low, high = wilson(self.undefined, self.simulations)
        if low <= MAX_UNDEFINED_SHARE < high:
            return False
        if self.verdict in ("invalid", "untestable") or self.is_surely_valid:
            return True
        return self.is_surely_not_valid and not self.may_be_invalid

    @property
    def failure(self) -> Failure | None:
        """The worst harm among the measures that earned the verdict."""
        if self.verdict == "untestable":
            return None
        if self.floor and self.verdict != self.promise_verdict:
            return self.floor.insensitivity
        is_invalid = self.verdict == "invalid"
        faults = [each for each in self._measures if not each.lies_in(each.tolerated if is_invalid else each.valid)]
        rates = [measure for measure in faults if measure is not self.distance]
        rarer, commoner = sorted([self.lower, self.higher], key=lambda measure: measure.estimate)
        if self.rate.is_high and any(measure is self.rate for measure in rates):
            return "inflated"
        if rates and self.is_two_sided and commoner.interval[0] > _LOPSIDED_RATIO * rarer.interval[1]:
            return "lopsided"
        if rates:
            return "inflated" if any(measure.is_high for measure in rates) else "conservative"
        return "non_uniform" if faults else None

    @property
    def _may_fail_floor(self) -> bool:
        return self.floor is not None and self.floor.may_be_insensitive

    @property
    def _measures(self) -> list[BandedEstimate]:
        """A one-sided test has one direction, whose rate is the false-positive rate."""
        directions = [self.lower, self.higher] if self.is_two_sided else []
        return [measure for measure in (self.rate, self.distance, *directions) if measure]


def judge(p_values: Floats, calls: Calls, promise: Promise, limits: Limits, is_exact: bool = False) -> Judgement:
    """`calls` has each replicate's first call. Those whose p-value is NaN are left out and counted.

    If the replicates are every possible one, the rates are exact.
    """
    alpha, is_defined = promise.alpha, ~np.isnan(p_values)
    defined, found, lower = (int(np.count_nonzero(flags)) for flags in (is_defined, calls, calls < 0))

    def rate(count: int, nominal: float, valid: Band, tolerated: Band) -> BandedEstimate:
        bands = [(0 if promise.is_ceiling else low * nominal, high * nominal) for low, high in (valid, tolerated)]
        estimate = count / max(1, defined)
        return BandedEstimate(estimate, (estimate, estimate) if is_exact else wilson(count, defined), *bands)

    return Judgement(
        simulations=len(p_values),
        undefined=len(p_values) - defined,
        rate=rate(found, alpha, limits.valid_rate, limits.invalid_rate),
        lower=rate(lower, alpha / 2, limits.valid_direction, limits.invalid_direction),
        higher=rate(found - lower, alpha / 2, limits.valid_direction, limits.invalid_direction),
        distance=_distance_from_uniform(np.sort(p_values[is_defined]), limits, is_exact)
        if promise.is_uniform
        else None,
        is_two_sided=promise.alternative == "two-sided",
    )


def _distance_from_uniform(ordered: Floats, limits: Limits, is_exact: bool) -> BandedEstimate:
    """Kolmogorov and Smirnov's, with the Dvoretzky-Kiefer-Wolfowitz band."""
    count = max(1, len(ordered))
    excess = np.arange(1, len(ordered) + 1) / count - ordered
    distance = float(max(excess.max(), 1 / count - excess.min())) if len(ordered) else 1.0
    margin = 0 if is_exact else math.sqrt(math.log(2 / _RISK) / (2 * count))
    interval = max(0, distance - margin), min(1, distance + margin)
    return BandedEstimate(distance, interval, (0, limits.valid_ks), (0, limits.invalid_ks))


def wilson(count: int, trials: int) -> Band:
    if trials == 0:
        return 0.0, 1.0
    middle, spread = count + _Z**2 / 2, _Z * math.sqrt(count * (trials - count) / trials + _Z**2 / 4)
    return max(0.0, (middle - spread) / (trials + _Z**2)), min(1.0, (middle + spread) / (trials + _Z**2))
