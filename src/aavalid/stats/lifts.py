"""Models of what a treatment with a relative lift does to a metric. Every method's sensitivity uses one of them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from aavalid.stats.arrays import Floats, dot
from aavalid.stats.measurements import Measurements
from aavalid.stats.sample import Sample, collapse

# Larger whole numbers are amounts, such as prices. For those, adding events is nearly the same as multiplying.
MAX_COUNT = 1_000
SMALL_LIFT = 0.01  # For the slope of an effect that is not linear in the lift


@dataclass(frozen=True)
class Arm:
    """One arm, as arrays of (look, replicate).

    The estimate is `centre + offset`, kept apart so that a large centre loses no precision.
    """

    size: Floats
    centre: float
    offset: Floats
    variance: Floats
    """The variance of one unit, so that the estimate's is `variance / size`."""
    exposure: Floats
    """What the total is divided by: the size, or a ratio's denominator."""
    adjustment: tuple[Floats, Floats, Floats] | None = None
    """The mean CUPED prediction, its variance per unit, and its covariance with the adjusted value."""

    @cached_property
    def level(self) -> Floats:
        return self.centre + self.offset

    @cached_property
    def raw_level(self) -> Floats:
        """The level before adjusting for covariates."""
        return self.level + self.adjustment[0] if self.adjustment else self.level


def over_replicates(values: Floats) -> Floats:
    """At each look, the mean over the replicates whose value is finite."""
    defined = np.isfinite(values)
    return np.asarray(
        np.where(defined, values, 0).sum(-1, keepdims=True) / np.maximum(1, defined.sum(-1, keepdims=True))
    )


class Lift:
    """Multiplies each value."""

    acts_by_chance = False

    def treated_values(self, values: Floats, lift: float, rng: np.random.Generator) -> Floats:
        return values * (1 + lift)

    def outcomes(self, values: Floats, level: float, lift: float) -> tuple[Floats, Floats]:
        """What each value may become, and with what chance, as arrays of (outcome, value). `level` is the metric's."""
        return values[None] * (1 + lift), np.ones((1, len(values)))

    def treated_population(self, sample: Sample, lift: float) -> Sample:
        """Every ID treated. Where a treatment acts by chance, counts are the expected ones."""
        if not self.acts_by_chance:
            return replace(sample, values=sample.values * (1 + lift))
        values, counts = collapse(sample.values, sample.counts)
        outcomes, chances = self.outcomes(values, sample.level, lift)
        expected = np.bincount(outcomes.astype(np.intp).ravel(), (chances * counts).ravel())
        return Sample(np.arange(len(expected), dtype=float), expected)

    def treated_arms(self, control: Arm, treatment: Arm, lift: float, noise: Floats) -> tuple[Arm, Arm]:
        """`noise` is a standard normal per replicate, for a treatment that acts by chance."""
        if treatment.adjustment and not self.acts_by_chance:
            return _multiplied_with_covariates(control, treatment, lift)
        return control, self.treated_arm(treatment, lift, noise)

    def treated_arm(self, arm: Arm, lift: float, noise: Floats) -> Arm:
        return replace(arm, offset=arm.offset + lift * arm.level, variance=arm.variance * (1 + lift) ** 2)

    def baseline(self, level: float) -> float:
        """The difference that a lift of 1 would make, to first order."""
        return level


@dataclass(frozen=True)
class Conversions(Lift):
    """For 0s and 1s: turns 0s into 1s at random, or for a drop 1s into 0s."""

    acts_by_chance = True
    rate: float

    def treated_values(self, values: Floats, lift: float, rng: np.random.Generator) -> Floats:
        flips = (values == (lift < 0)) & (rng.random(len(values)) < _flip_chance(self.rate, lift))
        return np.where(flips, 1 - values, values)

    def outcomes(self, values: Floats, level: float, lift: float) -> tuple[Floats, Floats]:
        flips = (values == (lift < 0)) * _flip_chance(level, lift)
        return np.stack([values, 1 - values]), np.stack([1 - flips, flips])

    def treated_arm(self, arm: Arm, lift: float, noise: Floats) -> Arm:
        rate, chance = arm.raw_level.clip(0, 1), _flip_chance(over_replicates(arm.raw_level), lift)
        moved = np.sign(lift) * _count(arm.size * (1 - rate if lift > 0 else rate), chance, noise) / arm.size
        widening = moved * (1 - 2 * rate - moved) * arm.size / (arm.size - 1)
        return replace(arm, offset=arm.offset + moved, variance=np.maximum(arm.variance + widening, 0))


@dataclass(frozen=True)
class MoreEvents(Lift):
    """For counts: raises each ID's rate of events, which adds a Poisson number of them. A drop removes events.

    An ID's rate is its count shrunk towards the mean, by as much of the variance as Poisson noise accounts for.
    """

    acts_by_chance = True
    mean: float
    persistence: float
    """The share of the variance that comes from differences between IDs' rates."""

    def treated_values(self, values: Floats, lift: float, rng: np.random.Generator) -> Floats:
        if lift < 0:
            return rng.binomial(values.astype(np.int64), 1 + lift).astype(float)
        return values + rng.poisson(lift * self._rates(values, self.mean))

    def outcomes(self, values: Floats, level: float, lift: float) -> tuple[Floats, Floats]:
        means = lift * self._rates(values, level) if lift > 0 else -lift * values
        reach = np.ceil(7 * np.sqrt(means.max()) + 7)  # Changes further than this from their mean have no chance.
        changes = np.maximum(np.floor(means) - reach, 0) + np.arange(2 * reach + 1)[:, None]
        at_most = (
            special.pdtr(changes, means)
            if lift > 0
            else special.bdtr(changes.clip(0, values), values.astype(int), -lift)
        )
        return np.maximum(values + np.sign(lift) * changes, 0), np.diff(at_most, axis=0, prepend=0)

    def treated_arm(self, arm: Arm, lift: float, noise: Floats) -> Arm:
        level = np.maximum(arm.level, 0)
        if lift > 0:
            expected = lift * arm.exposure * self._rates(level, over_replicates(level))
            change = np.maximum(expected + noise * np.sqrt(expected), 0)
            factor, by_chance = 1 + lift * self.persistence, change
        else:
            change = -_count(arm.exposure * level, -lift, noise)
            factor, by_chance = 1 + lift, -change * (1 + lift)
        variance = arm.variance * factor**2 + by_chance * arm.size / arm.exposure**2
        return replace(arm, offset=arm.offset + change / arm.exposure, variance=variance)

    def _rates(self, values: Floats, mean: Floats | float) -> Floats:
        return np.asarray(mean + self.persistence * (values - mean))


def treated_population(data: Measurements, acting: Lift, look: int, lift: float) -> Sample:
    """Every ID's value under the lift, after logs and the caps of the untreated IDs."""
    sample = data.of_members(data.known(look))
    return data.unadjusted(
        acting.treated_population(sample, lift) if lift and sample.ids else sample, data.bounds[look]
    )


def lift_on_raw(data: Measurements) -> Lift:
    """How a treatment acts on the values as they are in the data."""
    sample = data.of_members(data.raw)
    values, is_ratio = sample.values, sample.denominators is not None
    if not is_count(values) or not sample.has_level or sample.level <= 0 or (is_ratio and data.caps):
        return Lift()
    if values.max() == 1 and not is_ratio:
        return Conversions(sample.level)
    deviations = sample.deviations()
    spread = dot(deviations, deviations, sample.counts)
    return MoreEvents(sample.level, max(0.0, 1 - dot(values, sample.counts) / spread) if spread else 0.0)


def is_count(values: Floats) -> bool:
    is_whole = not (values[:: max(1, len(values) // 100)] % 1).any()  # Most other metrics fail on a few values.
    return bool(is_whole and values.min() >= 0 and values.max() <= MAX_COUNT and not (values % 1).any())


def _multiplied_with_covariates(control: Arm, treatment: Arm, lift: float) -> tuple[Arm, Arm]:
    """The lift multiplies the predicted part of each value too. The fit on both arms follows it only in part."""
    assert control.adjustment
    assert treatment.adjustment
    (mean, variance, covariance), (control_mean, control_variance, _) = treatment.adjustment, control.adjustment
    share, gap = treatment.size / (control.size + treatment.size), mean - control_mean
    pooled = share * variance + (1 - share) * (control_variance + share * gap * gap)
    moved = lift * share * (covariance + variance + treatment.raw_level * (1 - share) * gap)
    slope = 1 + np.divide(moved, pooled, out=np.zeros_like(moved), where=pooled > 0)

    def changed(arm: Arm, factor: float) -> Arm:
        assert arm.adjustment
        (mean, variance, covariance), left = arm.adjustment, factor - slope
        return replace(
            arm,
            offset=arm.offset + (factor - 1) * arm.level + left * mean,
            variance=factor**2 * arm.variance + 2 * factor * left * covariance + left**2 * variance,
            adjustment=(slope * mean, slope**2 * variance, slope * (factor * covariance + left * variance)),
        )

    return changed(control, 1), changed(treatment, 1 + lift)


def _flip_chance(rate: Floats | float, lift: float) -> Floats:
    return np.minimum(1, lift * rate / np.maximum(1 - rate, 1e-300) if lift > 0 else -lift)


def _count(trials: Floats, chance: Floats | float, noise: Floats) -> Floats:
    """A binomial count from its normal limit. That changes smoothly with the lift, which root finding needs."""
    return np.asarray(np.clip(trials * chance + noise * np.sqrt(trials * chance * (1 - chance)), 0, trials))
