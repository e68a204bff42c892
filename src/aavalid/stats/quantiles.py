"""A large-sample z test of a quantile, with each arm's standard error read from its order statistics.

The standard error is the width of the distribution-free 95% interval over that of a normal one with the same
coverage (Price and Bonett, 2001, for the median).
"""

import numpy as np
from scipy import special, stats

from aavalid.errors import DataError
from aavalid.stats.arms import Arm, ArmSplits
from aavalid.stats.arrays import Counts, Floats
from aavalid.stats.assignment import Assignment, Seed, generator
from aavalid.stats.limits import Alternative
from aavalid.stats.machine import map_on_threads
from aavalid.stats.sample import Sample, collapse, percentile

MAX_IDS = 999_999_999  # NumPy's limit on a hypergeometric draw
_SPLITS_PER_BLOCK = 2_500


class QuantileTest:
    def __init__(self, sample: Sample, quantile: float, alternative: Alternative) -> None:
        if sample.ids > MAX_IDS:
            raise DataError(f"a quantile can be checked on at most {MAX_IDS:,} IDs, and this has {sample.ids:,}")
        (self.values,), self.counts = collapse([sample.values], sample.counts)
        self.quantile, self.alternative = quantile, alternative
        self.baseline = percentile(self.values, self.counts, quantile)
        self.ids_before = np.append(0, np.cumsum(self.counts))

    def simulate(self, assignment: Assignment, splits: int, seed: Seed) -> ArmSplits:
        sizes = np.vstack(assignment.draw_counts(self.ids_before[-1:], splits, generator(seed)))
        ranks = self.ranks(sizes)

        def block_rows(first: int) -> Counts:
            part = slice(first, first + _SPLITS_PER_BLOCK)
            rng = generator(seed, first)
            return locate_ranks(self.ids_before, sizes[:, part], ranks[..., part], assignment.resampled, rng)

        rows = np.concatenate(list(map_on_threads(block_rows, range(0, splits, _SPLITS_PER_BLOCK))), axis=-1)
        return self.from_order_statistics(sizes, ranks, self.values[rows])

    def ranks(self, sizes: Counts) -> Counts:
        """The zero-based ranks of the interval's ends and of the quantile's neighbours, as (arm, 4, split)."""
        distinct, positions = np.unique(sizes, return_inverse=True)
        low, high = stats.binom.ppf([[0.025], [0.975]], distinct, self.quantile)
        middle = self.quantile * (distinct - 1)
        ranks = np.array([low - 1, high, np.floor(middle), np.ceil(middle)], np.int64)
        return ranks[:, positions].swapaxes(0, 1)

    def from_order_statistics(self, sizes: Counts, ranks: Counts, values: Floats) -> ArmSplits:
        control, treatment = (self._arm(*arm) for arm in zip(sizes, ranks, values, strict=True))
        return ArmSplits(control, treatment, "normal", self.alternative, Arm.scaled, lambda lift: lift * self.baseline)

    def flips_per_split(self, assignment: Assignment) -> float:
        return 50_000 * float(np.log2(len(self.counts) + 1))

    def _arm(self, size: Counts, ranks: Counts, values: Floats) -> Arm:
        low, high, below, above = values
        estimate = below - self.baseline + (above - below) * (self.quantile * (size - 1) % 1)
        missed = special.bdtr(ranks[0], size, self.quantile) + special.bdtrc(ranks[1], size, self.quantile)
        error = np.where((ranks[0] >= 0) & (ranks[1] < size), (high - low) / (-2 * special.ndtri(missed / 2)), np.nan)
        return Arm(size.astype(float), self.baseline, estimate, error * error * size)


def locate_ranks(ids_before: Counts, sizes: Counts, ranks: Counts, resampled: bool, rng: np.random.Generator) -> Counts:
    """The row at each of `ranks` (arm, rank, split) in each arm, without flipping a coin for every ID.

    Given how many of a stretch of sorted IDs each arm holds, how many lie in its lower half is hypergeometric. So each
    rank halves its stretch until one row is left, and ranks that are in the same stretch share its draw.
    """
    wanted = ranks.reshape(-1, ranks.shape[-1]).copy()
    searches, splits = np.indices(wanted.shape)
    arms = searches // ranks.shape[1]
    start, stop = np.zeros_like(wanted), np.full_like(wanted, len(ids_before) - 1)
    held = np.repeat(sizes[:, None], len(wanted), axis=1)
    while (unfinished := stop - start > 1).any():
        middle = (start + stop) // 2
        leader = (start[:, None] == start[None]).argmax(axis=1)
        draws = (leader == searches) & unfinished
        lower, upper = (ids_before[middle] - ids_before[start])[draws], (ids_before[stop] - ids_before[middle])[draws]
        in_lower = np.zeros_like(held)
        in_lower[:, draws] = _lower_half(lower, upper, held[:, draws], resampled, rng)
        in_lower = in_lower[:, leader, splits]
        own = in_lower[arms, searches, splits]
        goes_down = unfinished & (wanted < own)
        start, stop = np.where(goes_down, start, middle), np.where(goes_down, middle, stop)
        held, wanted = np.where(goes_down, in_lower, held - in_lower), np.where(goes_down, wanted, wanted - own)
    return start.reshape(ranks.shape)


def _lower_half(lower: Counts, upper: Counts, held: Counts, resampled: bool, rng: np.random.Generator) -> Counts:
    if resampled:
        return rng.binomial(held, lower / (lower + upper))
    control = rng.hypergeometric(lower, upper, held[0])
    return np.stack([control, rng.hypergeometric(lower - control, upper - (held[0] - control), held[1])])
