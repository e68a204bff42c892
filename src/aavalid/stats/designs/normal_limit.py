"""Draws the sums over most rows (the bulk) from their normal limit. The most extreme rows are left to be drawn exactly.

Rows leave the bulk until every column's sum is spread over enough effective draws, which is (sum |x|)² / sum x². The
squares of the values are a column too. So by the Berry-Esseen bound for Poisson sums (Korolev and Shevtsova, 2010), the
distribution function of the values' sum is off by at most 0.3041 / sqrt(draws). For EFFECTIVE_DRAWS that is 0.001.
"""

import numpy as np

from aavalid.stats.arrays import Counts, Flags, Floats, Positions, dot
from aavalid.stats.machine import compiled

EFFECTIVE_DRAWS = 93_000


def bulk_rows(columns: Floats, counts: Counts, weight: float, draws: float = EFFECTIVE_DRAWS) -> Flags:
    """`weight` is the number of times that a unit is expected to be in the smallest arm."""
    is_bulk, settled = np.ones(len(counts), bool), 0
    while settled <= len(columns) and is_bulk.any():  # Removing rows for one column can make another fail.
        settled = 0
        for sizes in [np.ones(len(counts)), *np.abs(columns)]:
            extremes = _extremes(sizes * is_bulk, counts, weight / draws)
            is_bulk[extremes] = False
            settled += not len(extremes)
    return is_bulk


def sums_of_products(columns: Floats, counts: Counts) -> Floats:
    """The weighted sum of the product of each two columns, with a column of ones first."""
    products = np.zeros((1 + len(columns), 1 + len(columns)))
    _add_products(np.ascontiguousarray(columns.T), np.ascontiguousarray(counts), products)
    return products + np.tril(products, -1).T


def normal_sums(products: Floats, weights: tuple[float, ...], replicates: int, rng: np.random.Generator) -> Floats:
    """An array of (arm, 1 + column, replicate), from the bulk's `sums_of_products` and each arm's Poisson mean."""
    means, factor = products[0], _cholesky(products)
    noise = rng.standard_normal((len(weights), len(products), replicates))
    scale = np.array(weights)[:, None, None]
    return np.asarray(scale * means[:, None] + np.sqrt(scale) * np.einsum("ij,ajr->air", factor, noise))


def _extremes(sizes: Floats, counts: Counts, weight: float) -> Positions:
    """The smallest set of largest rows whose removal leaves one effective draw, at this weight per unit."""
    if weight * dot(sizes, counts) ** 2 >= dot(sizes, sizes, counts):
        return np.empty(0, np.intp)
    rows = np.flatnonzero(sizes)
    rows = rows[np.argsort(sizes[rows], kind="stable")]
    totals = counts[rows] * sizes[rows]
    qualifies = weight * totals.cumsum() ** 2 >= (totals * sizes[rows]).cumsum()
    return rows[np.flatnonzero(np.append(True, qualifies[:-1]))[-1] :]


def _cholesky(products: Floats) -> Floats:
    """Columns may be collinear, as a 0/1 value is with its square. LAPACK's Cholesky refuses such a matrix."""
    factor, rest = np.zeros_like(products), products.copy()
    for place in range(len(products)):
        if rest[place, place] > 1e-12 * products[place, place]:
            factor[place:, place] = rest[place:, place] / np.sqrt(rest[place, place])
            rest -= np.outer(factor[:, place], factor[:, place])
    return factor


@compiled
def _add_products(rows: Floats, counts: Counts, products: Floats) -> None:
    """Fills the lower triangle. With looks, most of a row's columns are zero, so only the others are visited."""
    places, values = np.zeros(len(products), np.intp), np.ones(len(products))
    for row in range(len(rows)):
        found = 1
        for column in range(rows.shape[1]):
            if rows[row, column]:
                places[found], values[found] = 1 + column, rows[row, column]
                found += 1
        for left in range(found if counts[row] else 0):
            for right in range(left + 1):
                products[places[left], places[right]] += counts[row] * values[left] * values[right]
