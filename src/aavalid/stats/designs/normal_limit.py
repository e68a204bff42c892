"""Sums of Poisson weights far above the data's size, where the bulk of the rows is drawn from its normal limit.

A column's bulk qualifies if its sum is spread over at least EFFECTIVE_DRAWS draws. That holds for the squares too, so
by the Berry-Esseen bound for Poisson sums (Korolev and Shevtsova, 2010: 0.3041), the distribution function of the sum
of the values is off by at most 0.3041 / sqrt(EFFECTIVE_DRAWS), or 0.001. The rows that prevent it are drawn exactly.
"""

import numpy as np

from aavalid.stats.arrays import Counts, Flags, Floats, Positions, dot

EFFECTIVE_DRAWS = 93_000


def bulk_rows(columns: Floats, counts: Counts, weight: float) -> Flags:
    """`weight` is a unit's mean in the smallest arm."""
    is_bulk, settled = np.ones(len(counts), bool), 0
    while settled <= len(columns) and is_bulk.any():  # Rows that leave for one column may unsettle another.
        settled = 0
        for sizes in [np.ones(len(counts)), *np.abs(columns)]:
            extremes = _extremes(sizes * is_bulk, counts, weight)
            is_bulk[extremes] = False
            settled += not len(extremes)
    return is_bulk


def normal_sums(
    columns: Floats, counts: Counts, weights: tuple[float, ...], replicates: int, rng: np.random.Generator
) -> Floats:
    """An array of (arm, 1 + column, replicate)."""
    table = [np.ones(len(counts)), *columns]
    means = np.array([dot(column, counts) for column in table])
    products = np.array([[dot(left, right, counts) for right in table] for left in table])
    factor, noise = _cholesky(products), rng.standard_normal((len(weights), len(table), replicates))
    scale = np.array(weights)[:, None, None]
    return np.asarray(scale * means[:, None] + np.sqrt(scale) * np.einsum("ij,ajr->air", factor, noise))


def _extremes(sizes: Floats, counts: Counts, weight: float) -> Positions:
    """The fewest of the largest rows without which the column qualifies."""
    if weight * dot(sizes, counts) ** 2 >= EFFECTIVE_DRAWS * dot(sizes, sizes, counts):
        return np.empty(0, np.intp)
    rows = np.argsort(sizes, kind="stable")
    totals = counts[rows] * sizes[rows]
    qualifies = weight * totals.cumsum() ** 2 >= EFFECTIVE_DRAWS * (totals * sizes[rows]).cumsum()
    return rows[np.flatnonzero(np.append(True, qualifies[:-1]))[-1] :]


def _cholesky(products: Floats) -> Floats:
    """Columns may be collinear, as a 0/1 value is with its square, and LAPACK's refuses those."""
    factor, rest = np.zeros_like(products), products.copy()
    for place in range(len(products)):
        if rest[place, place] > 1e-12 * products[place, place]:
            factor[place:, place] = rest[place:, place] / np.sqrt(rest[place, place])
            rest -= np.outer(factor[:, place], factor[:, place])
    return factor
