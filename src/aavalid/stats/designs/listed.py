"""Lists every balanced assignment of a few units once, in place of drawing them at random."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import combinations, pairwise

import numpy as np
from numpy.typing import NDArray

from aavalid.stats.arrays import Counts, Floats
from aavalid.stats.designs.assignments import Assignments, arms_of
from aavalid.stats.designs.base import Allocation, Design, Units
from aavalid.stats.engine.seeds import Batch

_MOST_COUNTED = 10**7  # More than any number of simulations, so counting can stop here.


class Enumerated(Design):
    def __init__(self, units: Units, allocation: Allocation, stratum_sizes: Counts, shares: Floats) -> None:
        super().__init__(units, allocation)
        self._stratum_sizes, self._shares = stratum_sizes, shares
        self.exhaustive = round(count_assignments(stratum_sizes, shares)[0])

    def draw(self, batch: Batch) -> Assignments:
        numbers, depths = np.arange(batch.first, batch.first + batch.size), []
        for table in self._tables:  # An assignment's number has a digit for each stratum.
            numbers, digits = np.divmod(numbers, len(table))
            depths.append(table[digits].T)
        depth, counts = np.vstack(depths), self.units.counts
        in_layer = np.stack([depth > layer for layer in range(len(self._shares))]).astype(np.int64)
        layers = np.add.reduceat(in_layer, np.cumsum(counts) - counts, axis=1)
        return Assignments.of_counts(arms_of(layers, counts[:, None], len(self.allocation.shares)))

    def possible_assignments(self) -> float:
        return self.exhaustive or math.inf

    def replicates_per_draw(self) -> int:
        return self._fitting(0, self.units.total)

    @cached_property
    def _tables(self) -> list[NDArray[np.int8]]:
        """For each stratum, an array of (assignment, unit): how many layers hold the unit."""
        return [
            np.array([way for held, _ in _lots(size, self._shares) for way in _ways(np.zeros(size, np.int8), held)])
            for size in self._stratum_sizes.tolist()
        ]


def count_assignments(stratum_sizes: Counts, shares: Floats) -> tuple[float, bool]:
    """How many balanced assignments there are, and whether they are equally likely."""
    count, are_equally_likely = 1.0, True
    for size in stratum_sizes:
        lots = [(_count_ways(size, held), chance) for held, chance in _lots(size, shares)]
        count *= sum(ways for ways, _ in lots)
        if count > _MOST_COUNTED:
            return math.inf, False
        are_equally_likely &= all(math.isclose(chance / ways, lots[0][1] / lots[0][0]) for ways, chance in lots)
    return count, are_equally_likely


def _lots(size: int, shares: Floats) -> list[tuple[list[int], float]]:
    """For each way to round the layers' shares at random, their numbers of units and its chance."""
    exact = np.round(size * shares, 7)
    edges = np.unique(np.round([0, *(-exact % 1), 1], 7))
    return [(np.floor(exact + (low + high) / 2).astype(int).tolist(), high - low) for low, high in pairwise(edges)]


def _count_ways(size: int, held: list[int]) -> float:
    parts = np.abs(np.diff([size, *held, 0]))
    logarithm = math.lgamma(size + 1) - sum(math.lgamma(part + 1) for part in parts)
    return round(math.exp(logarithm)) if logarithm < math.log(_MOST_COUNTED) else math.inf


def _ways(depths: NDArray[np.int8], held: list[int], layer: int = 0) -> Iterator[NDArray[np.int8]]:
    if layer == len(held):
        yield depths
        return
    for chosen in combinations(np.flatnonzero(depths == layer), held[layer]):
        deeper = depths.copy()
        deeper[list(chosen)] += 1
        yield from _ways(deeper, held, layer + 1)
