"""Lists each replicate's enrolled units by drawing the geometric gaps between them. Other units cost nothing."""

import math

import numpy as np

from aavalid.stats.arrays import Counts, Floats, Positions
from aavalid.stats.machine import compiled


def enrolled_places(
    units: Positions, shares: tuple[float, ...], replicates: int, rng: np.random.Generator
) -> tuple[Positions, Positions, Counts]:
    """An entry for each enrolment, in the units' order: the unit, the replicate, and a 1 in its arm's row."""
    chance, trials = sum(shares), len(units) * replicates
    # By Bernstein's inequality, the chance of more entries than this is under exp(-50).
    most = math.ceil(trials * chance + 10 * math.sqrt(trials * chance) + 34)
    return _walk(units, replicates, -1 / math.log1p(-chance), np.cumsum(shares[:-1]) / chance, most, rng)


@compiled
def _walk(
    units: Positions, replicates: int, mean_wait: float, edges: Floats, most: int, rng: np.random.Generator
) -> tuple[Positions, Positions, Counts]:
    """Walks through each unit's replicates in turn. An exponential wait, rounded down, is geometric."""
    rows, places, counts = np.empty(most, np.intp), np.empty(most, np.intp), np.zeros((len(edges) + 1, most), np.int64)
    unit, replicate, found = 0, -1, 0
    while found < most:
        replicate += 1 + int(mean_wait * rng.standard_exponential())
        while replicate >= replicates and unit < len(units):
            unit, replicate = unit + 1, replicate - replicates
        if unit == len(units):
            break
        lot, arm = rng.random(), 0
        for edge in edges:
            arm += lot >= edge
        rows[found], places[found], counts[arm, found] = units[unit], replicate, 1
        found += 1
    return rows[:found], places[:found], counts[:, :found].copy()
