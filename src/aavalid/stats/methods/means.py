"""Means and ratios: the per-ID columns that each needs, and how their sums become arms."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from aavalid.stats.arrays import Floats, Rows, dot
from aavalid.stats.designs.base import Design
from aavalid.stats.engine.seeds import Batch, Seed, generator
from aavalid.stats.limits import Alternative
from aavalid.stats.methods.arms import Arm, ArmReplicates, Formula
from aavalid.stats.sample import Sample

Lifted = Callable[[float], tuple[float, float]]
"""For capped or transformed values: what a lift of the original ones adds to the level, and the variance's factor."""


class SumTest(ABC):
    """A test that is a function of each arm's sums. The first columns are a centred value and its square."""

    def __init__(
        self, sample: Sample, formula: Formula, alternative: Alternative, lifted: Lifted | None = None
    ) -> None:
        self.sample, self.formula, self.alternative, self.lifted = sample, formula, alternative, lifted
        self.level = sample.level

    @property
    def baseline(self) -> float:
        return 100 * self._effect(0.01) if self.lifted else self.level

    def simulate(self, design: Design, batch: Batch) -> ArmReplicates:
        seed = batch.seed
        return self.from_sums(design.arm_sums(self.columns, batch), seed)

    @np.errstate(divide="ignore", invalid="ignore")
    def from_sums(self, sums: Floats, seed: Seed = (0,)) -> ArmReplicates:
        return ArmReplicates(
            self._arm(sums[0]),
            self._arm(sums[1]),
            self.formula,
            self.alternative,
            lambda arm, lift: self._inject(arm, lift, seed),
            self._effect,
            _skewness(sums[0] + sums[1]) if self.formula == "skew_corrected" else 0.0,
        )

    def cost(self, design: Design) -> float:
        return design.cost() * (1 + len(self.columns(slice(1)))) / 3

    @abstractmethod
    def columns(self, rows: Rows) -> Floats: ...

    @abstractmethod
    def _arm(self, sums: Floats) -> Arm: ...

    def _inject(self, arm: Arm, lift: float, seed: Seed) -> Arm:
        if self.lifted is None:
            return arm.scaled(lift)
        effect, factor = self.lifted(lift)
        return replace(arm, offset=arm.offset + effect, variance=arm.variance * factor)

    def _effect(self, lift: float) -> float:
        return self.lifted(lift)[0] if self.lifted else lift * self.level

    def _powers(self, centred: Floats, *others: Floats) -> Floats:
        cubes = [centred * centred * centred] if self.formula == "skew_corrected" else []
        return np.stack([centred, centred * centred, *others, *cubes])


class MeanTest(SumTest):
    def __init__(
        self, sample: Sample, formula: Formula, alternative: Alternative, lifted: Lifted | None = None
    ) -> None:
        super().__init__(sample, formula, alternative, lifted)
        # A typical value, not the mean: an outlier drags the mean far from the rest, and ties should cancel exactly.
        rows = len(sample.counts)
        self.centre = float(sample.values[rows // 2 if sample.ids == rows else sample.counts.argmax()])

    def columns(self, rows: Rows) -> Floats:
        return self._powers(self.sample.values[rows] - self.centre)

    def _arm(self, sums: Floats) -> Arm:
        size, total, squares = sums[:3]
        return Arm(size, self.centre, total / size, _variance(squares - total * total / size, squares, size))


class ProportionTest(MeanTest):
    """A mean of 0s and 1s. A lift converts IDs: it doesn't scale them."""

    def _inject(self, arm: Arm, lift: float, seed: Seed) -> Arm:
        size = arm.size.astype(np.int64)
        ones = np.rint(np.nan_to_num(arm.centre + arm.offset) * size).astype(np.int64)
        rng = generator(seed, 2)
        if lift > 0:
            ones += rng.binomial(size - ones, min(1, self._effect(lift) / (1 - self.level)))
        else:
            ones -= rng.binomial(ones, min(1, -lift))
        rate = ones / arm.size
        return replace(arm, offset=rate - arm.centre, variance=rate * (1 - rate) * arm.size / (arm.size - 1))

    def _effect(self, lift: float) -> float:
        return min(lift * self.level, 1 - self.level)


class RatioTest(SumTest):
    """The delta method: an arm's ratio R has the variance of the mean of (x - R y) / mean(y)."""

    def columns(self, rows: Rows) -> Floats:
        denominators, deviations = self.sample.at(rows).denominators, self.sample.deviations(rows)
        assert denominators is not None
        return self._powers(deviations, denominators, deviations * denominators, denominators * denominators)

    def _arm(self, sums: Floats) -> Arm:
        size, total, squares, denominator, products, denominator_squares = sums[:6]
        offset = total / denominator
        gross = squares + offset * offset * denominator_squares
        variance = _variance(gross - 2 * offset * products, gross, size) * (size / denominator) ** 2
        return Arm(size, self.level, offset, variance)


class NaiveTest(SumTest):
    """Welch's test on events, as if each had been randomised alone."""

    def columns(self, rows: Rows) -> Floats:
        part, deviations = self.sample.at(rows), self.sample.deviations(rows)
        assert part.denominators is not None
        assert part.event_squares is not None
        squares = part.event_squares + deviations * deviations / np.maximum(part.denominators, 1)
        return np.stack([deviations, squares, part.denominators])

    def _arm(self, sums: Floats) -> Arm:
        _, total, squares, events = sums
        return Arm(events, self.level, total / events, _variance(squares - total * total / events, squares, events))

    def design_effect(self) -> float:
        """The true variance of the mean event, over the one that this test assumes."""
        deviations, squares, _ = self.columns(slice(None))
        return dot(deviations, deviations, self.sample.counts) / dot(squares, self.sample.counts)


def _variance(spread: Floats, gross: Floats, size: Floats) -> Floats:
    """A spread that is only the rounding error of the sums it came from is none: the arm is constant."""
    return np.where(spread > 1e-14 * gross, spread, 0) / (size - 1)


def _skewness(sums: Floats) -> Floats:
    mean, square, cube = sums[[1, 2, -1]] / sums[0]
    return np.asarray((cube - 3 * mean * square + 2 * mean**3) / (square - mean**2) ** 1.5)
