"""Pairs and other matched sets, in an experiment of another size than the data's. Sets are enrolled or copied whole."""

import math

import numpy as np

from aavalid.errors import DataError
from aavalid.stats.arrays import Counts
from aavalid.stats.designs.assignments import Assignments
from aavalid.stats.designs.balanced import Balanced
from aavalid.stats.designs.base import Allocation, Design, Units
from aavalid.stats.engine.seeds import Batch

MAX_SET = 10  # A larger stratum is a category, such as a country. Its size changes with the experiment's.
_FLIPS_PER_ROW = 200


def balanced(units: Units, allocation: Allocation) -> Design:
    if units.strides is not None:
        raise DataError("balanced arms need every ID, so they can't be drawn from a sample; remove `sample_ids`")
    are_sets = units.strata is not None and np.bincount(units.strata, units.counts).max() <= MAX_SET
    return (MatchedSets if are_sets and not allocation.enrols_everyone else Balanced)(units, allocation)


class MatchedSets(Design):
    keeps_strata_whole = True
    redraws_gaps = True

    def __init__(self, units: Units, allocation: Allocation) -> None:
        super().__init__(units, allocation)
        assert units.strata is not None
        self._within = Balanced(units, Allocation(tuple(share / allocation.scale for share in allocation.shares)))
        sets, self._set_of_row = np.unique(units.strata, return_inverse=True)
        self._whole_copies, part = divmod(round(allocation.scale, 9), 1)
        self._choice = Balanced(Units(np.ones(len(sets), np.int64)), Allocation((1 - part, part))) if part else None

    def draw(self, batch: Batch) -> Assignments:
        def counts(design: Design, stream: int) -> Counts:
            return design.draw(batch._replace(seed=(*batch.seed, stream))).counts(np.arange(len(design.units.counts)))

        total = np.zeros((len(self.allocation.shares), len(self.units.counts), batch.size), np.int64)
        if self._choice:
            total += counts(self._choice, 0)[1, self._set_of_row] * counts(self._within, 1)
        for copy in range(int(self._whole_copies)):
            total += counts(self._within, 2 + copy)
        return Assignments.of_counts(total)

    def cost(self) -> float:
        return _FLIPS_PER_ROW * len(self.units.counts) * math.ceil(self.allocation.scale)

    def replicates_per_draw(self) -> int:
        return self._fitting(0, len(self.units.counts))
