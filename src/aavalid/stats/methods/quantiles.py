"""Large-sample tests of a quantile. The difference is that of the arms' quantiles, as `numpy.quantile` gives them."""

from abc import abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Self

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
from aavalid.stats.methods.sampled_values import SampledValues, share_sums
from aavalid.stats.methods.sorted_values import OrderStatistics, Searches, SortedValues, share_variances

_REPLICATES_PER_BLOCK = 2_500
_GAP_STREAM = 5
_FLIPS_PER_HALVING = 5_000
_FLIPS_PER_SCANNED_VALUE = 300
_Z = 1.959963984540054  # The normal quantile of a 95% interval


class QuantileTest(Test):
    """The first four searches are for the two neighbours of the quantile in each arm."""

    further_arms: tuple[tuple[int, int], ...]
    counted = (0, 1)
    reads_gaps = True
    """Whether the test uses the distances between values, and not only their order."""

    def __init__(self, data: Measurements, options: Options, clustered: bool = False) -> None:
        super().__init__(data, options)
        assert options.quantile is not None
        self.quantile, self.clustered = options.quantile, clustered
        self._is_sampled = data.raw.strides is not None
        values = SampledValues if self._is_sampled else SortedValues
        self.by_look = [values(data, look, self.quantile) for look in range(data.looks)]
        self.searches = Searches(np.array([CONTROL, TREATMENT] * 2 + [*self.further_arms]), self._ranks, self.counted)
        last = self.by_look[LAST]
        total, tied = last.distinct_counts.sum(), last.distinct_counts[last.distinct == last.quantile].sum()
        if total > MAX_IDS and not self._is_sampled:
            raise DataError(
                f"a quantile can be checked on at most {MAX_IDS:,} IDs, and this has {total:,}; set `sample_ids`"
            )
        if tied > 1 + 4 * np.sqrt(total * self.quantile * (1 - self.quantile)):  # Two standard errors to each side
            self.stuck_at = last.quantile

    @property
    def baseline(self) -> float:
        return self.by_look[LAST].quantile

    def simulate(self, design: Design, batch: Batch) -> Replicates:
        if self._needs_population(design):
            return self._on_population.simulate(design, batch)
        found = OrderStatistics.unpacked(self._find(design, batch))
        if self.reads_gaps and design.redraws_gaps and not self._is_sampled:
            rng = generator((*batch.seed, _GAP_STREAM))
            for look, each in enumerate(self.by_look):
                if each.smooth:
                    found.values[:, look] = each.smooth.redrawn(found.values[:, look], rng)
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.from_order_statistics(found, batch)

    @abstractmethod
    def from_order_statistics(self, found: OrderStatistics, batch: Batch) -> Replicates: ...

    def cost(self, design: Design) -> float:
        if self._needs_population(design):
            return self._on_population.cost(design)
        values, searches = len(self.by_look[LAST].distinct), len(self.searches.arms)
        if self._is_sampled or (self._can_halve and design.arm_sizes(Batch(1, (0,))) is not None):
            halving = _FLIPS_PER_HALVING * searches * float(np.log2(values + 1)) * self.data.looks
            return halving if self._can_halve else halving + super().cost(design)
        scanned = min(values, 10 * np.sqrt(values / min(1, *design.allocation.shares)))
        return float(self.data.looks * (3 * design.draw_cost() + _FLIPS_PER_SCANNED_VALUE * scanned))

    def influence(self, look: int) -> Floats:
        return self.by_look[look].influence()

    def design_effect(self) -> float | None:
        return None if self.clustered or self.data.events is None else self.by_look[LAST].design_effect

    def _needs_population(self, design: Design) -> bool:
        """Resampling repeats each value, and the test would read those copies as ties that no experiment has."""
        return self.reads_gaps and design.allocation.resampled and not self._is_sampled

    @cached_property
    def _on_population(self) -> Self:
        """The same test, with the data taken as a sample of a population whose values lie between its own."""
        test = copy(self)
        test._is_sampled = True
        test.by_look = [SampledValues(self.data, look, self.quantile) for look in range(self.data.looks)]
        return test

    @property
    def _can_halve(self) -> bool:
        return self.data.is_plain and self.data.events is None

    def _find(self, design: Design, batch: Batch) -> Floats:
        """The table that `OrderStatistics` unpacks."""
        if self._can_halve and (sizes := design.arm_sizes(batch)) is not None:
            resampled = design.allocation.resampled or self._is_sampled
            return self._halve(self.by_look[LAST], sizes[:2], resampled, batch)[:, None]
        if sampled := [each for each in self.by_look if isinstance(each, SampledValues)]:
            sums = share_sums(sampled, design, batch)
            return np.stack(
                [self._find_in_sample(each, sums[:, look], look, batch) for look, each in enumerate(sampled)], axis=1
            )
        smallest_share = min(design.allocation.shares[:2])

        def scan(drawn: Assignments) -> Floats:
            return np.stack([each.find(drawn, self.searches, smallest_share) for each in self.by_look], axis=1)

        return design.map(scan, batch)

    def _find_in_sample(self, values: SampledValues, sums: Floats, look: int, batch: Batch) -> Floats:
        if not len(values.distinct):
            return np.vstack([np.zeros((6, batch.size)), np.full((2 + len(self.searches.arms), batch.size), np.nan)])
        sizes, own = np.rint(sums[:, 3]).astype(np.int64).clip(0), batch._replace(seed=(*batch.seed, _GAP_STREAM, look))
        table = self._halve(values, sizes, True, own, values.cut(sizes, sums[:, 0]))
        found = OrderStatistics.unpacked(table)
        found.ids[:], found.share_variances[:] = sums[:, 5], share_variances(sums)
        return table

    def _halve(
        self, only: SortedValues, sizes: Counts, resampled: bool, batch: Batch, cut: tuple[int, Counts] | None = None
    ) -> Floats:
        """Finds the ranks from the arms' sizes, with no coin for each ID."""
        ranks, ids_before = self._ranks(sizes), np.append(0, np.cumsum(only.distinct_counts))

        def block(first: int) -> tuple[Counts, Counts]:
            part, rng = slice(first, first + _REPLICATES_PER_BLOCK), generator(batch.seed, first)
            own_cut = cut and (cut[0], cut[1][:, part])
            return locate_ranks(ids_before, sizes[:, part], self.searches.arms, ranks[:, part], resampled, rng, own_cut)

        blocks = zip(*map_on_threads(block, range(0, batch.size, _REPLICATES_PER_BLOCK)), strict=True)
        rows, above = (np.concatenate(parts, axis=-1) for parts in blocks)
        unclustered = np.full(sizes.shape, np.nan)
        return np.vstack([sizes, above[[0, 1], self.counted], sizes, unclustered, only.distinct[rows]])

    def _ranks(self, sizes: Floats | Counts) -> Counts:
        return np.vstack([_neighbours(self.quantile, sizes), self._further_ranks(sizes)]).astype(np.int64)

    @abstractmethod
    def _further_ranks(self, sizes: Floats | Counts) -> Floats: ...

    def _offsets(self, found: OrderStatistics) -> Floats:
        """Each arm's quantile, minus that of all the data."""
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
    reads_gaps = False

    def from_order_statistics(self, found: OrderStatistics, batch: Batch) -> MoodReplicates:
        return MoodReplicates(found, self.baseline + self._offsets(found), self.clustered, self._effect)

    def _further_ranks(self, sizes: Floats | Counts) -> Floats:
        return np.asarray(np.floor(self.quantile * (sizes.sum(axis=0) - 1)))

    def _effect(self, lift: float, treated_share: Floats) -> Floats:
        """The difference that a lift makes between the arms' shares. It moves the pooled quantile too, in part."""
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
