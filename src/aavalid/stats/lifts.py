"""What a treatment with a relative lift does to a metric. Every method's sensitivity is found through one of these."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import special

from aavalid.stats.arrays import Floats, dot
from aavalid.stats.measurements import LAST, Measurements
from aavalid.stats.sample import Sample, collapse

# Past this, whole numbers are amounts such as prices, and adding events to them comes to the same as scaling.
MAX_COUNT = 1_000
SMALL_LIFT = 0.01  # For the slope of an effect that is not linear in the lift


@dataclass(frozen=True)
class Arm:
    """One arm, as arrays of (look, replicate).

    The estimate is `centre + offset`, kept apart so that a large centre costs no digits.
    """

    size: Floats
    centre: float
    offset: Floats
    variance: Floats
    """Of one unit, so that the estimate's is `variance / size`."""
    exposure: Floats
    """What the total is divided by: the size, or a ratio's denominator."""
    adjustment: tuple[Floats, Floats, Floats] | None = None
    """What covariates took from the estimate, its variance, and its covariance with what they left."""

    @property
    def level(self) -> Floats:
        return self.centre + self.offset

    @property
    def raw_level(self) -> Floats:
        return self.level + self.adjustment[0] if self.adjustment else self.level


def over_replicates(values: Floats) -> Floats:
    """The mean at each look, of those that are defined."""
    defined = np.isfinite(values)
    return np.asarray(
        np.where(defined, values, 0).sum(-1, keepdims=True) / np.maximum(1, defined.sum(-1, keepdims=True))
    )


class Lift:
    """Multiplies each value."""

    acts_by_chance = False

    def treated_values(self, values: Floats, lift: float, rng: np.random.Generator) -> Floats:
        return values * (1 + lift)

    def treated_population(self, sample: Sample, lift: float) -> Sample:
        """Every ID treated. Where a treatment acts by chance, counts are the expected ones."""
        return replace(sample, values=sample.values * (1 + lift))

    def treated_arm(self, arm: Arm, lift: float, noise: Floats) -> Arm:
        """`noise` is a standard normal per replicate, for a treatment that acts by chance."""
        return replace(arm, offset=arm.offset + lift * arm.level, variance=arm.variance * (1 + lift) ** 2)

    def baseline(self, level: float) -> float:
        """The difference that a lift of 1 would make, to first order."""
        return level


@dataclass(frozen=True)
class Conversions(Lift):
    """For 0s and 1s: converts IDs at random, or for a drop unconverts them."""

    acts_by_chance = True
    rate: float

    def treated_values(self, values: Floats, lift: float, rng: np.random.Generator) -> Floats:
        flips = (values == (lift < 0)) & (rng.random(len(values)) < _flip_chance(self.rate, lift))
        return np.where(flips, 1 - values, values)

    def treated_population(self, sample: Sample, lift: float) -> Sample:
        ones = min(sample.ids, dot(sample.values, sample.counts) * (1 + lift))
        return Sample(np.array([0.0, 1.0]), np.array([sample.ids - ones, ones]))

    def treated_arm(self, arm: Arm, lift: float, noise: Floats) -> Arm:
        rate, chance = arm.raw_level.clip(0, 1), _flip_chance(over_replicates(arm.raw_level), lift)
        moved = np.sign(lift) * _count(arm.size * (1 - rate if lift > 0 else rate), chance, noise) / arm.size
        widening = moved * (1 - 2 * rate - moved) * arm.size / (arm.size - 1)
        return replace(arm, offset=arm.offset + moved, variance=np.maximum(arm.variance + widening, 0))


@dataclass(frozen=True)
class MoreEvents(Lift):
    """For counts: raises each ID's rate of events, so that it gets a Poisson number more. A drop removes events.

    An ID's rate is its count shrunk towards the mean, by as much of the variance as Poisson noise accounts for.
    """

    acts_by_chance = True
    mean: float
    persistence: float
    """The share of the variance that lies between IDs' rates."""

    def treated_values(self, values: Floats, lift: float, rng: np.random.Generator) -> Floats:
        if lift < 0:
            return rng.binomial(values.astype(np.int64), 1 + lift).astype(float)
        return values + rng.poisson(lift * self._rates(values, self.mean))

    def treated_population(self, sample: Sample, lift: float) -> Sample:
        values, counts = collapse(sample.values, sample.counts)
        means = (lift * self._rates(values, sample.level) if lift > 0 else -lift * values)[:, None]
        reach = np.ceil(7 * np.sqrt(means.max()) + 7)
        changes = np.maximum(np.floor(means) - reach, 0) + np.arange(2 * reach + 1)
        values = values[:, None]
        at_most = (
            special.pdtr(changes, means)
            if lift > 0
            else special.bdtr(changes.clip(0, values), values.astype(int), -lift)
        )
        outcomes = np.maximum(values + np.sign(lift) * changes, 0).astype(np.intp)
        expected = np.bincount(outcomes.ravel(), (counts[:, None] * np.diff(at_most, prepend=0)).ravel())
        return Sample(np.arange(len(expected), dtype=float), expected)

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


class ThroughCaps(Lift):
    """A treatment acts before any cap or log. What is left of it in the whole data is added to each replicate."""

    def __init__(self, data: Measurements, acting: Lift) -> None:
        @cache
        @np.errstate(invalid="ignore")
        def moments(lift: float) -> Floats:
            """The level and the variance, as an array of (2, look, 1)."""
            found = np.ones((2, data.looks, 1))
            for look in range(data.looks):
                sample = treated_population(data, acting, look, lift)
                if sample.has_level:
                    deviations = sample.deviations()
                    found[:, look, 0] = sample.level, dot(deviations, deviations, sample.counts) or 1
            return found

        self._moments, self.acts_by_chance = moments, acting.acts_by_chance

    def treated_arm(self, arm: Arm, lift: float, noise: Floats) -> Arm:
        (level, variance), (untreated, its_variance) = self._moments(lift), self._moments(0.0)
        widened, change = arm.variance * variance / its_variance, level - untreated
        if self.acts_by_chance:  # The variance that the treatment adds is then noise in its effect too.
            change = change + noise * np.sqrt(np.maximum(widened - arm.variance, 0) / arm.size)
        return replace(arm, offset=arm.offset + change, variance=widened)

    def baseline(self, level: float) -> float:
        return float((self._moments(SMALL_LIFT) - self._moments(0.0))[0, LAST, 0] / SMALL_LIFT)


def treated_population(data: Measurements, acting: Lift, look: int, lift: float) -> Sample:
    """After caps and logs. The caps stay those of the untreated."""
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


def lift_on_tested(data: Measurements) -> Lift:
    acting = lift_on_raw(data)
    return ThroughCaps(data, acting) if data.caps or data.takes_logs else acting


def is_count(values: Floats) -> bool:
    is_whole = not (values[:: max(1, len(values) // 100)] % 1).any()  # Most other metrics fail on a few values.
    return bool(is_whole and values.min() >= 0 and values.max() <= MAX_COUNT and not (values % 1).any())


def _flip_chance(rate: Floats | float, lift: float) -> Floats:
    return np.minimum(1, lift * rate / np.maximum(1 - rate, 1e-300) if lift > 0 else -lift)


def _count(trials: Floats, chance: Floats | float, noise: Floats) -> Floats:
    """A binomial count by its normal limit, which moves smoothly with the lift, as the search for one needs."""
    return np.asarray(np.clip(trials * chance + noise * np.sqrt(trials * chance * (1 - chance)), 0, trials))
