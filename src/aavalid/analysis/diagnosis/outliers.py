"""A metric's most extreme IDs, as candidates for being outliers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from aavalid.analysis.prepared import PreparedMetric
from aavalid.stats.shape import Shape

MOST_OUTLIERS = 10


@dataclass(frozen=True)
class Extremes:
    rows: NDArray[np.intp]
    ids: int
    variance_share: float
    gap: float
    """How many times as far out the last of them lies as the next ID."""


def leading_extremes(metric: PreparedMetric) -> list[Extremes]:
    """The most extreme row, the two most extreme, and so on."""
    shape = Shape.of(metric.tested, MOST_OUTLIERS + 1)
    counts, distances = metric.observed.counts[shape.extreme_rows], np.abs(shape.extreme_deviations)
    ids, shares = np.cumsum(counts), np.cumsum(counts * shape.variance_shares)
    return [
        Extremes(
            shape.extreme_rows[: last + 1], int(ids[last]), float(shares[last]), distances[last] / distances[last + 1]
        )
        for last in range(len(counts) - 1)
        if ids[last] <= MOST_OUTLIERS and distances[last + 1]
    ]
