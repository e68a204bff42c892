"""Randomisation p-values, alone and adjusted for a whole scorecard."""

from collections.abc import Mapping, Sequence

import numpy as np

from aavalid.stats.arrays import Floats
from aavalid.stats.experiments.redrawing import Redrawn

_TIE = 1 + 1e-9  # Equal assignments give p-values that differ in their last digits, as sums are added in any order.


def share_as_extreme(p_value: float, p_values: Floats, assignments: int, is_exhaustive: bool = False) -> float:
    """The share of assignments that are at least as extreme, the real one included (Phipson and Smyth, 2010)."""
    as_extreme = int((p_values <= p_value * _TIE).sum())
    itself = 0 if is_exhaustive and as_extreme else 1
    return (as_extreme + itself) / (assignments + itself)


def bonferroni_significant(p_values: Mapping[str, float], level: float) -> list[str]:
    """The names of the tests that are significant after Bonferroni's correction, smallest p-value first."""
    return sorted((name for name in p_values if p_values[name] * len(p_values) < level), key=p_values.__getitem__)


def holm_p_values(p_values: Floats) -> Floats:
    """Holm's (1979) step-down adjustment, which holds however the tests are related."""
    order, adjusted = np.argsort(p_values, kind="stable"), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.minimum(1, p_values[order] * np.arange(len(order), 0, -1)))
    return adjusted


def adjusted_p_values(p_values: Floats, randomisation_p_values: Floats, redrawn: Sequence[Redrawn]) -> Floats:
    """Westfall and Young's (1993) step-down minP, over tests that share their shuffles.

    Tests are compared by their randomisation p-values, so one whose own p-values are too small costs the others
    nothing. Their own p-values only break ties, of which there are many at the smallest that the shuffles can give.
    """
    replicates = len(redrawn[0].p_values)
    itself = 0 if redrawn[0].is_exhaustive else 1
    real = np.maximum(1, np.rint(randomisation_p_values * (replicates + itself))) + p_values / 2
    order = np.argsort(real, kind="stable")
    least, adjusted = np.full(replicates, np.inf), np.empty(len(order))
    for test in order[::-1]:
        shuffled = np.nan_to_num(redrawn[test].p_values, nan=np.inf)
        ranks = np.searchsorted(np.sort(shuffled), shuffled * _TIE, side="right")
        ranks = ranks + itself * (p_values[test] <= shuffled * _TIE)
        least = np.minimum(least, ranks + shuffled / 2)
        adjusted[test] = (int((least <= real[test] + _TIE - 1).sum()) + itself) / (replicates + itself)
    adjusted = np.maximum(adjusted, randomisation_p_values)
    adjusted[order] = np.maximum.accumulate(adjusted[order])
    return adjusted
