"""How a sample's deviations are spread, and which rows lie furthest out."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from aavalid.stats.arrays import Counts, Floats
from aavalid.stats.machine import compiled
from aavalid.stats.sample import Sample

_ROWS_PER_STEP = 32_768  # Small enough to stay in cache


@dataclass(frozen=True)
class Shape:
    spread: float
    """The sum of the squared deviations."""
    skewness: float
    extreme_rows: NDArray[np.intp]
    """The rows that lie furthest from the level, with the furthest first."""
    extreme_deviations: Floats

    @classmethod
    def of(cls, sample: Sample, extremes: int = 1) -> Self:
        extremes = min(extremes, len(sample.values))
        powers, rows, distances = np.zeros(2), np.zeros(extremes, np.intp), np.full(extremes, -1.0)
        # Skewed values have their extremes at the end when sorted. Starting there, few rows enter the list.
        for first in reversed(range(0, len(sample.values), _ROWS_PER_STEP)):
            part = slice(first, first + _ROWS_PER_STEP)
            _scan(sample.deviations(part), sample.counts[part].copy(), first, powers, rows, distances)
        spread, cubes = powers.tolist()
        skewness = cubes / sample.ids / (spread / sample.ids) ** 1.5 if spread else 0.0
        return cls(spread, skewness, rows, sample.deviations(rows))

    @property
    def variance_shares(self) -> Floats:
        """The share of the variance that one ID of each extreme row holds."""
        return self.extreme_deviations**2 / self.spread


@compiled
def _scan(
    deviations: Floats, counts: Counts, first: int, powers: Floats, rows: NDArray[np.intp], distances: Floats
) -> None:
    squares = cubes = 0.0
    for row in range(len(deviations) - 1, -1, -1):
        deviation = deviations[row]
        squares += counts[row] * deviation * deviation
        cubes += counts[row] * deviation * deviation * deviation
        place = len(rows) - 1
        if abs(deviation) > distances[place]:
            while place and abs(deviation) > distances[place - 1]:
                rows[place], distances[place] = rows[place - 1], distances[place - 1]
                place -= 1
            rows[place], distances[place] = first + row, abs(deviation)
    powers[0] += squares
    powers[1] += cubes
