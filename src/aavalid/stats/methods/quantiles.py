"""Large-sample tests of a quantile. The difference is that of the arms' quantiles, as `numpy.quantile` gives them."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from aavalid.errors import DataError
from aavalid.stats.arrays import Counts, Floats
from aavalid.stats.designs.assignments import Assignments
from aavalid.stats.designs.base import Design
from aavalid.stats.engine.order_statistics import CONTROL, MAX_IDS, POOLED, TREATMENT, locate_ranks
from aavalid.stats.engine.seeds import Batch, generator
from aavalid.stats.lifts import Arm, Lift
from aavalid.stats.limits import Effect
from aavalid.stats.machine import map_on_threads
from aavalid.stats.measurements import LAST, Measurements
from aavalid.stats.methods import arms
from aavalid.stats.methods.arms import ArmReplicates, Formula
from aavalid.stats.methods.base import Estimates, Options, Replicates, Test
from aavalid.stats.methods.sorted_values import OrderStatistics, Searches, SortedValues

_REPLICATES_PER_BLOCK = 2_500
_FLIPS_PER_HALVING = 10_000
_FLIPS_PER_SCANNED_VALUE = 300
_Z = 1.959963984540054  # The normal quantile of a 95% interval


class QuantileTest(Test):
    """The first four searches are for the two neighbours of the quantile in each arm."""

    further_arms: tuple[tuple[int, int], ...]
    counted = (0, 1)

    def __init__(self, data: Measurements, options: Options, clustered: bool = False) -> None:
        super().__init__(data, options)
        assert options.quantile is not None
        self.quantile, self.clustered = options.quantile, clustered
        self.by_look = [SortedValues(data, look, self.quantile) for look in range(data.looks)]
        self.searches = Searches(np.array([CONTROL, TREATMENT] * 2 + [*self.further_arms]), self._ranks, self.counted)
        last = self.by_look[LAST]
        total, tied = last.distinct_counts.sum(), last.distinct_counts[last.distinct == last.quantile].sum()
        if total > MAX_IDS:
            raise DataError(f"a quantile can be checked on at most {MAX_IDS:,} IDs, and this has {total:,}")
        if tied > 1 + 4 * np.sqrt(total * self.quantile * (1 - self.quantile)):  # Two standard errors to each side
            self.stuck_at = last.quantile

    @property
    def baseline(self) -> float:
        return self.by_look[LAST].quantile

    def simulate(self, design: Design, batch: Batch) -> Replicates:
        sizes = design.arm_sizes(batch) if self._can_halve else None
        smallest_share = min(design.allocation.shares[:2])

        def scan(drawn: Assignments) -> Floats:
            return np.stack([each.find(drawn, self.searches, smallest_share) for each in self.by_look], axis=1)

        table = design.map(scan, batch) if sizes is None else self._halve(sizes, design.allocation.resampled, batch)
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.from_order_statistics(OrderStatistics.unpacked(table), batch)

    @abstractmethod
    def from_order_statistics(self, found: OrderStatistics, batch: Batch) -> Replicates: ...

    def cost(self, design: Design) -> float:
        values, searches = len(self.by_look[LAST].distinct), len(self.searches.arms)
        if self._can_halve and design.arm_sizes(Batch(1, (0,))) is not None:
            return _FLIPS_PER_HALVING * searches * float(np.log2(values + 1))
        scanned = min(values, 10 * np.sqrt(values / min(1, *design.allocation.shares)))
        return float(self.data.looks * (3 * design.draw_cost() + _FLIPS_PER_SCANNED_VALUE * scanned))

    def influence(self, look: int) -> Floats:
        return self.by_look[look].influence()

    def design_effect(self) -> float | None:
        return None if self.clustered or self.data.events is None else self.by_look[LAST].design_effect

    @property
    def _can_halve(self) -> bool:
        return self.data.is_plain and self.data.events is None

    def _halve(self, sizes: Counts, resampled: bool, batch: Batch) -> Floats:
        """Where only the arms' sizes matter, ranks are found with no coin for each ID."""
        only, ranks = self.by_look[LAST], self._ranks(sizes)
        ids_before = np.append(0, np.cumsum(only.distinct_counts))

        def block(first: int) -> tuple[Counts, Counts]:
            part, rng = slice(first, first + _REPLICATES_PER_BLOCK), generator(batch.seed, first)
            return locate_ranks(ids_before, sizes[:, part], self.searches.arms, ranks[:, part], resampled, rng)

        blocks = zip(*map_on_threads(block, range(0, batch.size, _REPLICATES_PER_BLOCK)), strict=True)
        rows, above = (np.concatenate(parts, axis=-1) for parts in blocks)
        unclustered = np.full(sizes.shape, np.nan)
        return np.vstack([sizes, above[[0, 1], self.counted], sizes, unclustered, only.distinct[rows]])[:, None]

    def _ranks(self, sizes: Floats | Counts) -> Counts:
        return np.vstack([_neighbours(self.quantile, sizes), self._further_ranks(sizes)]).astype(np.int64)

    @abstractmethod
    def _further_ranks(self, sizes: Floats | Counts) -> Floats: ...

    def _offsets(self, found: OrderStatistics) -> Floats:
        """Each arm's quantile, less that of all the data."""
        return _interpolated(found.values[:4] - self.baseline, self.quantile, found.sizes)

    def _compared(self, found: OrderStatistics, errors: Floats, formula: Formula, batch: Batch) -> ArmReplicates:
        control, treatment = (
            Arm(size, self.baseline, offset, error * error * size, size)
            for size, offset, error in zip(found.sizes, self._offsets(found), errors, strict=True)
        )
        return ArmReplicates(control, treatment, formula, Lift(), batch, totals_are_counts=True)


def _neighbours(share: Floats | float, sizes: Floats | Counts) -> Floats:
    position = share * (sizes - 1)
    return np.vstack([np.floor(position), np.ceil(position)])


def _interpolated(neighbours: Floats, share: Floats | float, sizes: Floats) -> Floats:
    return np.asarray(neighbours[:2] + (neighbours[2:] - neighbours[:2]) * (share * (sizes - 1) % 1))


@dataclass(frozen=True)
class MoodReplicates:
    found: OrderStatistics
    quantiles: Floats
    clustered: bool
    effect: Callable[[float, Floats], Floats]

    @np.errstate(divide="ignore", invalid="ignore")
    def estimates(self, lift: float = 0.0, effect: Effect = "absolute") -> Estimates:
        sizes, above, ids = self.found.sizes, self.found.above, self.found.ids
        total = sizes.sum(axis=0)
        shares, pooled = above / sizes, above.sum(axis=0) / total
        gap = shares[1] - shares[0] + (self.effect(lift, sizes[1] / total) if lift else 0)
        variance, freedom = pooled * (1 - pooled) * (1 / sizes).sum(axis=0), None
        if self.clustered:
            parts = self.found.share_variances
            variance = np.where(variance > 0, parts.sum(axis=0), 0)
            freedom = variance**2 / (parts**2 / (ids - 1)).sum(axis=0)
        statistics = np.where(variance > 0, gap / np.sqrt(variance), np.nan)
        return Estimates(self.quantiles[1] * (1 + lift) - self.quantiles[0], statistics, (sizes[0], sizes[1]), freedom)

    def estimates_of_truth(self, lift: float, effect: Effect) -> Estimates:
        """The interval comes from inverting the test, and removing the true lift gives back the A/A test."""
        return self.estimates()


class MoodTest(QuantileTest):
    """Mood's median test, for any quantile: compares each arm's share above the pooled quantile.

    Clustered, the shares' variances are by the delta method over IDs.
    """

    further_arms = (POOLED,)
    counted = (4, 4)

    def from_order_statistics(self, found: OrderStatistics, batch: Batch) -> MoodReplicates:
        return MoodReplicates(found, self.baseline + self._offsets(found), self.clustered, self._effect)

    def _further_ranks(self, sizes: Floats | Counts) -> Floats:
        return np.asarray(np.floor(self.quantile * (sizes.sum(axis=0) - 1)))

    def _effect(self, lift: float, treated_share: Floats) -> Floats:
        """How far a lift parts the arms' shares, given that it moves the pooled quantile by the treated share of it."""
        gaps = np.zeros_like(treated_share)
        for look, each in enumerate(self.by_look):
            if len(each.distinct):
                pooled, at_most = each.quantile * (1 + lift * treated_share[look]), np.cumsum(each.distinct_counts)
                control, treatment = np.interp([pooled, pooled / (1 + lift)], each.distinct, at_most)
                gaps[look] = (control - treatment) / at_most[-1]
        return gaps


class PriceBonettTest(QuantileTest):
    """A z test of the difference, with standard errors read from order statistics (Price and Bonett, 2001).

    An arm's is the width of its distribution-free 95% interval, over that of a normal one with the same coverage.
    """

    further_arms = (CONTROL, TREATMENT) * 2

    def from_order_statistics(self, found: OrderStatistics, batch: Batch) -> ArmReplicates:
        sizes, (low, high) = found.sizes.astype(np.int64), self._interval(found.sizes)
        missed = special.bdtr(low, sizes, self.quantile) + special.bdtrc(high, sizes, self.quantile)
        widths = found.values[6:] - found.values[4:6]
        errors = np.where((low >= 0) & (high < sizes), widths / special.ndtri(missed / 2) / 2, np.nan)
        return self._compared(found, errors, arms.normal, batch)

    def _further_ranks(self, sizes: Floats | Counts) -> Floats:
        return np.vstack(self._interval(sizes))

    def _interval(self, sizes: Floats | Counts) -> tuple[Floats, Floats]:
        from scipy import stats  # It takes half a second to import, and few checks come here.

        distinct, positions = np.unique(sizes.astype(np.int64), return_inverse=True)
        low, high = (np.asarray(stats.binom.ppf(tail, distinct, self.quantile)) for tail in (0.025, 0.975))
        return low[positions] - 1, high[positions]


class WoodruffTest(QuantileTest):
    """Reads the standard error from the values at the ends of a 95% interval for the share (Woodruff, 1952).

    Clustered, the variance is multiplied by the share's design effect. It follows gbstats, with its floor on variance.
    """

    further_arms = (CONTROL, TREATMENT) * 4
    _FLOOR, _FLOOR_FROM, _TIES_ALLOWED_FROM = 1e-5, 100, 1_000

    def from_order_statistics(self, found: OrderStatistics, batch: Batch) -> ArmReplicates:
        sizes, independent = found.sizes, self.quantile * (1 - self.quantile) / found.sizes
        low, high = self._interval(sizes)
        widths = _interpolated(found.values[8:], high, sizes) - _interpolated(found.values[4:8], low, sizes)
        variances = (
            (sizes - 1) * (widths / (2 * _Z)) ** 2 * (found.share_variances / independent if self.clustered else 1)
        )
        defined = (low > 0) & (high < 1) & ((variances > 0) | (sizes >= self._TIES_ALLOWED_FROM))
        variances = np.where(sizes < self._FLOOR_FROM, variances, np.maximum(variances, self._FLOOR))
        return self._compared(found, np.where(defined, np.sqrt(variances / sizes), np.nan), arms.welch, batch)

    def _further_ranks(self, sizes: Floats | Counts) -> Floats:
        return np.vstack([_neighbours(share, sizes) for share in self._interval(sizes)])

    def _interval(self, sizes: Floats | Counts) -> tuple[Floats, Floats]:
        reach = _Z * np.sqrt(self.quantile * (1 - self.quantile) / np.maximum(sizes, 1))
        return (self.quantile - reach).clip(0, 1), (self.quantile + reach).clip(0, 1)


def naive_quantile_test(data: Measurements, options: Options) -> QuantileTest:
    return (WoodruffTest if options.needs_standard_error else MoodTest)(data, options)
