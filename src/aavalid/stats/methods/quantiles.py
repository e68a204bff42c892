"""Large-sample tests of a quantile. The difference is that of the arms' quantiles, as `numpy.quantile` gives them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from aavalid.errors import DataError
from aavalid.stats.arrays import Counts, Floats
from aavalid.stats.designs.base import Design
from aavalid.stats.engine.order_statistics import CONTROL, MAX_IDS, POOLED, TREATMENT, locate_ranks
from aavalid.stats.engine.seeds import Batch, generator
from aavalid.stats.limits import Alternative
from aavalid.stats.machine import map_on_threads
from aavalid.stats.methods.arms import Arm, ArmReplicates
from aavalid.stats.methods.base import Replicates, Statistics
from aavalid.stats.sample import Sample, collapse, percentile

_SPLITS_PER_BLOCK = 2_500


class QuantileTest(ABC):
    """The first four searches are for the two neighbours of the quantile in each arm."""

    further_arms: tuple[tuple[int, int], ...]

    def __init__(self, sample: Sample, quantile: float, alternative: Alternative) -> None:
        if sample.ids > MAX_IDS:
            raise DataError(f"a quantile can be checked on at most {MAX_IDS:,} IDs, and this has {sample.ids:,}")
        (self.values,), self.counts = collapse([sample.values], sample.counts)
        self.quantile, self.alternative = quantile, alternative
        self.baseline = percentile(self.values, self.counts, quantile)
        self.ids_before = np.append(0, np.cumsum(self.counts))
        self.arms = np.array([CONTROL, TREATMENT, CONTROL, TREATMENT, *self.further_arms])

    @property
    def is_stuck(self) -> bool:
        """So many IDs share the quantile's value that an arm's quantile seldom leaves it."""
        tied = self.counts[self.values == self.baseline].sum()
        return bool(tied > 1 + 4 * np.sqrt(self.ids_before[-1] * self.quantile * (1 - self.quantile)))

    def simulate(self, design: Design, batch: Batch) -> Replicates:
        splits, seed, _ = batch
        sizes = np.vstack(design.draw_counts(self.ids_before[-1:], splits, generator(seed)))
        ranks = self.ranks(sizes)

        def block(first: int) -> tuple[Counts, Counts]:
            part, rng = slice(first, first + _SPLITS_PER_BLOCK), generator(seed, first)
            return locate_ranks(
                self.ids_before, sizes[:, part], self.arms, ranks[:, part], design.allocation.resampled, rng
            )

        blocks = zip(*map_on_threads(block, range(0, splits, _SPLITS_PER_BLOCK)), strict=True)
        rows, above = (np.concatenate(parts, axis=-1) for parts in blocks)
        return self.from_order_statistics(sizes, ranks, self.values[rows], above)

    def ranks(self, sizes: Counts) -> Counts:
        position = self.quantile * (sizes - 1)
        return np.vstack([np.floor(position), np.ceil(position), self._further_ranks(sizes)]).astype(np.int64)

    @abstractmethod
    def from_order_statistics(self, sizes: Counts, ranks: Counts, values: Floats, above: Counts) -> Replicates: ...

    def cost(self, design: Design) -> float:
        return 10_000 * len(self.arms) * float(np.log2(len(self.counts) + 1))

    @abstractmethod
    def _further_ranks(self, sizes: Counts) -> Floats: ...

    def _offsets(self, sizes: Counts, values: Floats) -> Floats:
        """Each arm's quantile, less that of all the data."""
        return values[:2] - self.baseline + (values[2:4] - values[:2]) * (self.quantile * (sizes - 1) % 1)


@dataclass(frozen=True)
class MoodReplicates:
    sizes: Counts
    above: Counts
    quantiles: Floats
    alternative: Alternative
    effect: Callable[[float, Floats], Floats]

    @np.errstate(divide="ignore", invalid="ignore")
    def estimates(self, lift: float = 0.0) -> Statistics:
        total = self.sizes.sum(axis=0)
        shares, pooled = self.above / self.sizes, self.above.sum(axis=0) / total
        gap = shares[1] - shares[0] + (self.effect(lift, self.sizes[1] / total) if lift else 0)
        error = np.sqrt(pooled * (1 - pooled) * (1 / self.sizes).sum(axis=0))
        differences = self.quantiles[1] * (1 + lift) - self.quantiles[0]
        return Statistics(differences, np.where(error > 0, gap / error, np.nan), None, self.alternative)

    def coverage(self, lift: float, alpha: float) -> float:
        """The interval holds the lifts whose undoing the test accepts, and undoing the true one gives the A/A split."""
        return self.estimates().accepted_share(alpha)


class MoodTest(QuantileTest):
    """Mood's median test, for any quantile: a z test of each arm's share of IDs above the pooled quantile."""

    further_arms = (POOLED,)

    def from_order_statistics(self, sizes: Counts, ranks: Counts, values: Floats, above: Counts) -> MoodReplicates:
        quantiles = self.baseline + self._offsets(sizes, values)
        return MoodReplicates(sizes, above[:, -1], quantiles, self.alternative, self._effect)

    def _further_ranks(self, sizes: Counts) -> Floats:
        return np.asarray(np.floor(self.quantile * (sizes.sum(axis=0) - 1)))

    def _effect(self, lift: float, treated_share: Floats) -> Floats:
        """How far a lift parts the arms' shares, given that it moves the pooled quantile by the treated share of it."""
        pooled = self.baseline * (1 + lift * treated_share)
        control, treatment = np.interp([pooled, pooled / (1 + lift)], self.values, self.ids_before[1:])
        return np.asarray((control - treatment) / self.ids_before[-1])


class PriceBonettTest(QuantileTest):
    """A z test of the difference, with standard errors read from order statistics (Price and Bonett, 2001).

    An arm's is the width of its distribution-free 95% interval, over that of a normal one with the same coverage.
    """

    further_arms = (CONTROL, TREATMENT, CONTROL, TREATMENT)

    def from_order_statistics(self, sizes: Counts, ranks: Counts, values: Floats, above: Counts) -> ArmReplicates:
        low, high = ranks[4:6], ranks[6:]
        missed = special.bdtr(low, sizes, self.quantile) + special.bdtrc(high, sizes, self.quantile)
        errors = np.where(
            (low >= 0) & (high < sizes), (values[6:] - values[4:6]) / special.ndtri(missed / 2) / 2, np.nan
        )
        control, treatment = (
            Arm(size.astype(float), self.baseline, offset, error * error * size)
            for size, offset, error in zip(sizes, self._offsets(sizes, values), errors, strict=True)
        )
        return ArmReplicates(
            control, treatment, "normal", self.alternative, Arm.scaled, lambda lift: lift * self.baseline
        )

    def _further_ranks(self, sizes: Counts) -> Floats:
        distinct, positions = np.unique(sizes, return_inverse=True)
        low, high = (np.asarray(stats.binom.ppf(tail, distinct, self.quantile)) for tail in (0.025, 0.975))
        return np.vstack([low[positions] - 1, high[positions]])
