"""The Mann-Whitney test, with the tie and continuity corrections of SciPy's asymptotic method."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from aavalid.stats.arrays import Counts, Floats, Rows, dot
from aavalid.stats.designs.base import Design
from aavalid.stats.engine.seeds import Batch, generator
from aavalid.stats.limits import Alternative
from aavalid.stats.machine import compiled, map_on_threads
from aavalid.stats.methods.base import Statistics
from aavalid.stats.sample import Sample, collapse

_SPLITS_PER_BLOCK = 1_024
_ROWS_PER_STEP = 64
_FLIPS_PER_RANKED_ROW = 300


@dataclass(frozen=True)
class RankReplicates:
    """Ranks are centred on zero. The difference is the chance that a treated ID outranks a control, less a half."""

    control_size: Floats
    treatment_size: Floats
    treatment_ranks: Floats
    squared_ranks: Floats
    alternative: Alternative
    effect: Callable[[float], float]

    @np.errstate(divide="ignore", invalid="ignore")
    def estimates(self, lift: float = 0.0) -> Statistics:
        pairs, size = self.control_size * self.treatment_size, self.control_size + self.treatment_size
        excess = self.treatment_ranks + (pairs * self.effect(lift) if lift else 0)
        deviation = np.sqrt(pairs / (size * (size - 1)) * self.squared_ranks)
        deviation[deviation == 0] = np.nan
        return Statistics(excess / pairs, excess / deviation, None, self.alternative, continuity=0.5 / deviation)

    def coverage(self, lift: float, alpha: float) -> float:
        """The interval holds the lifts whose undoing the test accepts, and undoing the true one gives the A/A split."""
        return self.estimates().accepted_share(alpha)


class RankTest:
    def __init__(self, sample: Sample, alternative: Alternative) -> None:
        (self.values,), self.counts = collapse([sample.values], sample.counts)
        self.ids, self.alternative = sample.ids, alternative
        self.ranks = np.cumsum(self.counts) - (self.counts + self.ids) / 2
        self.baseline = 100 * self._effect(0.01)

    def simulate(self, design: Design, batch: Batch) -> RankReplicates:
        splits, seed, _ = batch
        if design.allocation.takes_everyone:
            (control_size, _), treatment = design.arm_sums(self.columns, batch)
            squares = np.full(splits, dot(self.ranks, self.ranks, self.counts))
            return self.from_sums(np.vstack([control_size, treatment, squares]))

        def block_sums(first: int) -> Floats:
            rng, sums = generator(seed, first), np.zeros((4, min(_SPLITS_PER_BLOCK, splits - first)))
            for row in range(0, len(self.counts), _ROWS_PER_STEP):
                add_ranked(*design.draw_counts(self.counts[row : row + _ROWS_PER_STEP], sums.shape[1], rng), sums)
            return sums

        # Ranks among everyone would give the wrong variance, so the enrolled are ranked afresh in each split.
        return self.from_sums(np.hstack(list(map_on_threads(block_sums, range(0, splits, _SPLITS_PER_BLOCK)))))

    def columns(self, rows: Rows) -> Floats:
        return self.ranks[rows][None]

    def from_sums(self, sums: Floats) -> RankReplicates:
        return RankReplicates(sums[0], sums[1], sums[2], sums[3], self.alternative, self._effect)

    def cost(self, design: Design) -> float:
        if design.allocation.takes_everyone:
            return design.cost()
        draws_per_row = 1 if self.counts.max() == 1 and not design.allocation.resampled else 10
        return _FLIPS_PER_RANKED_ROW * draws_per_row * len(self.counts)

    def _effect(self, lift: float) -> float:
        """A lifted value that falls between two observed ones goes to either, so that a tiny lift breaks no ties."""
        if np.array_equal(self.values, [0, 1]):  # A lift converts IDs, and each then outranks half the others more.
            return lift * float(self.counts[1]) / self.ids / 2
        lifted = np.interp(self.values * (1 + lift), self.values, self.ranks)
        return dot(lifted - self.ranks, self.counts) / self.ids**2


@compiled
def add_ranked(control: Counts, treatment: Counts, sums: Floats) -> None:
    """Adds ascending tie groups to each split's arm sizes, treated sum of centred ranks, and sum of their squares."""
    for row in range(control.shape[0]):
        for split in range(control.shape[1]):
            controls, treated = float(control[row, split]), float(treatment[row, split])
            below, tied = sums[0, split] + sums[1, split], controls + treated
            sums[2, split] += (treated * sums[0, split] - controls * sums[1, split]) / 2
            sums[3, split] += below * tied * (below + tied) / 4
            sums[0, split] += controls
            sums[1, split] += treated
