"""How densely to sample: every extreme ID, and fewer of the others the more ordinary they are.

A score is a distance from what is typical. Scores are counted in tiers, each about twice as far out as the last. A tier
that k IDs reach is sampled about one in k / 1,000, so the most extreme IDs are all kept, and the number of rows grows
only with the logarithm of the source's size. Each row's weight is its stride, which makes sums unbiased (Horvitz and
Thompson, 1952).
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from aavalid.stats.arrays import Floats

# The tiers' edges are exp(TIER_WIDTH * (tier - TIER_SHIFT)). The shift keeps them away from whole numbers, where many
# IDs may be tied, and where rounding could put those in one tier when they are counted and in another when sampled.
TIER_WIDTH, TIER_SHIFT = 0.7, 0.1
_IDS_PER_EXTREME, _FEWEST_EXTREMES = 200, 250  # 200,000 sampled IDs come with the 1,000 most extreme of each score.
_EXTREMES_PER_SEGMENT = 0.25  # Of that number. There may be 50 levels.
_SHARE_PER_GROUP = 0.1  # Of `sample_ids`: the least that a segment gets, or a metric that few IDs have a value for.
_TRIMMED = 0.01


class Strides(NamedTuple):
    """The strides that one score gives to one group of IDs."""

    usual: int
    beyond: tuple[tuple[float, int], ...]
    """Edges in descending order, each with the stride of the scores above it."""


def usual_stride(ids: int, sample_ids: int) -> int:
    return max(1, round(ids / sample_ids))


def strides_for(tiers: Mapping[int, int], ids: int, sample_ids: int, largest: int, is_segment: bool) -> Strides:
    """`tiers` has the number of IDs in each tier, and `ids` that in the group. No stride is above `largest`."""
    usual = min(largest, _power_of_two(ids / (_SHARE_PER_GROUP * sample_ids) / 2))
    extremes = max(_FEWEST_EXTREMES, sample_ids / _IDS_PER_EXTREME * (_EXTREMES_PER_SEGMENT if is_segment else 1))
    edges, reached = {}, 0
    for tier in sorted(tiers, reverse=True):
        reached += tiers[tier]
        if (stride := _power_of_two(reached / extremes / 2)) < usual:
            edges[stride] = math.exp(TIER_WIDTH * (tier - 1 - TIER_SHIFT))
    return Strides(usual, tuple((edge, stride) for stride, edge in edges.items()))


def typical_fit(values: Floats, predictors: Floats) -> tuple[float, Floats, Floats]:
    """The intercept and the slopes that predict the values, and each predictor's median, from a pilot sample.

    The fit is repeated without the worst residuals, so that an outlier in the pilot can't hide others like it.
    """
    if not len(values):
        return 0.0, np.zeros(len(predictors)), np.zeros(len(predictors))
    medians, slopes = np.median(predictors, axis=1), np.zeros(len(predictors))
    centred = predictors - medians[:, None]
    for _ in range(2 if len(predictors) else 0):
        residuals = values - slopes @ centred
        distances = np.abs(residuals - np.median(residuals))
        rows = distances <= np.quantile(distances, 1 - _TRIMMED)
        design = centred[:, rows] - centred[:, rows].mean(axis=1, keepdims=True)
        slopes = np.linalg.lstsq(design.T, values[rows] - values[rows].mean())[0]
    return float(np.median(values - slopes @ centred)), slopes, medians


def _power_of_two(least: float) -> int:
    """The engine draws each stride's rows apart, so few distinct strides are used."""
    return int(2 ** math.ceil(math.log2(max(1, least))))
