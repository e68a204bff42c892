"""Tests of whether arms were assigned by chance. Each stays accurate far in its tail, where they are all used."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from aavalid.stats.arrays import Counts, Floats

Codes = NDArray[np.integer[Any]]

_NORMAL_BELOW = 2.5  # Standard errors. Nothing nearer than this is ever reported, so it needs no exact tail.
_BISECTIONS = 30
_LARGEST_TILT = 64.0  # In units of the scores' standard deviation


def pearson_p_value(sizes: Counts, shares: Floats) -> float:
    expected = sizes.sum() * shares
    return float(special.chdtrc(len(sizes) - 1, ((sizes - expected) ** 2 / expected).sum()))


def share_p_values(sizes: Counts, shares: Floats) -> Floats:
    """For sizes of (arm, part), whether each part's arms fit the shares: exact binomial tests, with Bonferroni."""
    totals, chances = sizes.sum(axis=0), shares[:, None]
    tails = np.minimum(special.bdtr(sizes, totals, chances), special.bdtr(totals - sizes, totals, 1 - chances))
    return np.asarray(np.minimum(1, 2 * _distinct_tests(len(shares)) * tails.min(axis=0)))


def cross_table(arms: Codes, arm_count: int, codes: Codes, code_count: int, counts: Counts | None = None) -> Counts:
    """The number of units, as an array of (arm, code)."""
    table = np.bincount(arms * code_count + codes, counts, arm_count * code_count)
    return table.astype(np.int64, copy=False).reshape(arm_count, code_count)


def values_p_value(values: Floats, arms: Codes, arm_count: int, *, by_ranks: bool) -> float:
    """Whether any arm's values differ from the other arms'."""
    scores, codes = np.unique(values, return_inverse=True)
    table = cross_table(arms, arm_count, codes, len(scores))
    if by_ranks:
        scores = np.cumsum(table.sum(axis=0)) - table.sum(axis=0) / 2
    return _scores_p_value(scores, table)


def levels_p_value(table: Counts) -> float:
    """For counts of (arm, level), whether any level is more common in one arm than in the others."""
    table = table[:, table.any(axis=0)]
    indicator, sizes = np.array([0.0, 1.0]), table.sum(axis=1)
    least = min((_scores_p_value(indicator, np.stack([sizes - inside, inside], 1)) for inside in table.T), default=1.0)
    return min(1.0, max(1, _distinct_tests(table.shape[1])) * least)


def _distinct_tests(groups: int) -> int:
    """The number of tests of one group against the rest. With two groups, both are the same test."""
    return 1 if groups == 2 else groups


def _scores_p_value(scores: Floats, table: Counts) -> float:
    table = table[table.any(axis=1)]
    counts, tests = table.sum(axis=0), _distinct_tests(len(table))
    if len(table) < 2 or np.count_nonzero(counts) < 2:
        return 1.0
    centred = scores - scores @ counts / counts.sum()
    centred /= np.sqrt(centred**2 @ counts / counts.sum())
    return min(1.0, 2 * tests * min(_tail(centred, counts, inside) for inside in table[:tests]))


def _tail(scores: Floats, counts: Counts, inside: Counts) -> float:
    """The chance that coins give an arm a sum of standardised scores as far to this side as its own.

    The normal tail is far too thin where few units hold the scores, so this is Barndorff-Nielsen's (1986) saddlepoint
    approximation. Half of the widest gap between scores is taken off, as a continuity correction.
    """
    share, total = inside.sum() / counts.sum(), float(scores @ inside)
    reach = abs(total) - np.diff(scores).max() / 2
    if (z := reach / np.sqrt(share * (1 - share) * counts.sum())) < _NORMAL_BELOW:
        return float(special.ndtr(-z))
    scores, odds = scores * np.sign(total), special.logit(share)
    low, high = 0.0, _LARGEST_TILT
    for _ in range(_BISECTIONS):
        tilt = (low + high) / 2
        chances = special.expit(odds + tilt * scores)
        low, high = (tilt, high) if (scores * chances) @ counts < reach else (low, tilt)
    cumulant = np.logaddexp(np.log1p(-share), np.log(share) + tilt * scores) @ counts
    root = np.sqrt(2 * (tilt * reach - cumulant))
    spread = tilt * np.sqrt((scores**2 * chances * (1 - chances)) @ counts)
    chernoff = np.exp(-(root**2) / 2)
    return float(min(chernoff, special.ndtr(-root - np.log(spread / root) / root)) if spread > 0 else chernoff)


class Agreement(NamedTuple):
    """How often two units of one group have the same arm."""

    share: float
    by_chance: float
    p_value: float

    @property
    def kappa(self) -> float:
        """0 for independent arms, and 1 if a group always has one arm."""
        return (self.share - self.by_chance) / (1 - self.by_chance) if self.by_chance < 1 else 0.0


def agreement(table: Counts, baseline: Counts) -> Agreement:
    """For counts of (arm, group). `baseline` has those of the larger lot that each group is taken from, or of all.

    If each group's units were paired off at random, the pairs that agree would be binomial. Their expected number
    varies less than that, so the binomial tail errs on the safe side.
    """
    pairs = table.sum(axis=0) // 2
    if not (total := int(pairs.sum())):
        return Agreement(1.0, 1.0, 1.0)
    agreeing, by_chance = float(pairs @ _same_arm(table)), float((pairs * _same_arm(baseline)).sum()) / total
    is_above = agreeing > by_chance * total
    p_value = special.betainc(agreeing, total - agreeing + 1, by_chance) if is_above else 1.0
    return Agreement(agreeing / total, by_chance, float(p_value))


def _same_arm(table: Counts) -> Floats:
    sizes = table.sum(axis=0)
    return np.asarray((table * (table - 1)).sum(axis=0) / np.maximum(1, sizes * (sizes - 1)))
