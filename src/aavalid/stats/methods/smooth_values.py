"""A smooth curve through the sorted values near a quantile, which stands for the population that they came from.

Woodruff's and Price and Bonett's tests read their standard error from the gaps between values. All A/A tests of one
data set share its gaps, so their false-positive rate can be far from the rate on fresh data, by chance alone. Where
the gaps are no more uneven than chance explains, each replicate therefore gets fresh ones. A real spike or hole in the
distribution fails the fit, and the values then stay as they are.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.polynomial import Polynomial
from scipy import special

from aavalid.stats.arrays import Counts, Flags, Floats
from aavalid.stats.sample import collapse

# The window reaches this many standard errors of the quantile to each side. The widest that fits is used.
_WINDOW_ERRORS = (8, 4, 2)
_WIDEST_LOGITS = 3.0
_DEGREE = 2  # A cubic follows the data's chance gaps enough to move the false-positive rate by a tenth.
_FEWEST_VALUES = 8
# Among k values from a smooth distribution, the largest error in rank is under sqrt(k) in 99.9% of samples.
_CHANCE_ERROR = 1.0
_KNOTS = 512
_CELLS = 2**17  # For a billion IDs that were sampled one in 5,000, a standard error still spans over 100 cells.


@dataclass(frozen=True)
class SmoothValues:
    distinct: Floats
    """The data's values in the window, in ascending order."""
    ranks: Floats
    """The middle rank of each."""
    knot_ranks: Floats
    knot_values: Floats

    @classmethod
    def fitted(cls, distinct: Floats, counts: Counts, quantile: float, weight: float, spread: float) -> Self | None:
        """None if no smooth curve fits.

        Each observed value stands for about `weight` values. `spread` is the design effect of clustered events.
        """
        total, ranks = counts.sum(), np.cumsum(counts) - counts / 2
        logits = special.logit(ranks / total)
        for errors in _WINDOW_ERRORS:
            inside = _window(logits, quantile, errors, total / weight / spread)
            if inside.sum() < _FEWEST_VALUES:
                return None
            values, own_ranks, own_logits = distinct[inside], ranks[inside], logits[inside]
            grid = np.linspace(own_logits[0], own_logits[-1], _KNOTS)
            knot_ranks, knot_values = total * special.expit(grid), _curve(own_logits, values, counts[inside], grid)
            worst = np.abs(np.interp(values, knot_values, knot_ranks) - own_ranks).max()
            if (np.diff(knot_values) > 0).all() and worst < _CHANCE_ERROR * np.sqrt(weight * counts[inside].sum()):
                return cls(values, own_ranks, knot_ranks, knot_values)
        return None

    def redrawn(self, found: Floats, rng: np.random.Generator) -> Floats:
        """The values that the same ranks have in a fresh sample. `found` is an array of (search, replicate).

        Between the window's ends, the gaps of a uniform sample are Dirichlet, so only the found ranks need a draw.
        """
        low, high = self.ranks[0], self.ranks[-1]
        ranks = self.ranks[np.searchsorted(self.distinct, found).clip(max=len(self.ranks) - 1)]
        order = np.argsort(ranks, axis=0)
        gaps = np.diff(np.take_along_axis(ranks, order, axis=0), axis=0, prepend=low, append=high)
        reached = rng.standard_gamma(gaps).cumsum(axis=0)
        np.put_along_axis(ranks, order, low + (high - low) * reached[:-1] / reached[-1], axis=0)
        is_inside = (found >= self.distinct[0]) & (found <= self.distinct[-1])
        return np.where(is_inside, np.interp(ranks, self.knot_ranks, self.knot_values), found)


def filled_in(
    distinct: Floats, counts: Counts, is_tied: Flags, quantile: float, weight: float
) -> tuple[Floats, Counts]:
    """From a sample's distinct values and weights, the population's values and counts, in finer steps near a quantile.

    A sampled value stands for many values near it, and not for many copies, unless the sample itself has it twice.
    """
    ends, total = np.cumsum(counts), counts.sum()
    if smooth := SmoothValues.fitted(distinct, counts, quantile, weight, 1.0):
        inside = np.searchsorted(distinct, smooth.distinct)
    else:
        logits = special.logit((ends - counts / 2) / total)
        inside = np.flatnonzero(_window(logits, quantile, _WINDOW_ERRORS[0], total / weight))
    if not len(inside):
        return distinct, counts
    first, last = inside[0], inside[-1]
    edges = np.rint(np.linspace(ends[first] - counts[first], ends[last], _CELLS + 1)).astype(np.int64)
    middles = (edges[1:] + edges[:-1]) / 2
    if smooth:
        # Values in cents or whole seconds stay so. For other values, the smallest gap is too small to matter.
        step = np.diff(smooth.distinct if is_tied[inside].any() else distinct).min()
        steps = np.rint((np.interp(middles, smooth.knot_ranks, smooth.knot_values) - distinct[first]) / step)
        values = distinct[first] + step * steps
    else:
        halves = (counts * is_tied)[inside, None] * np.array([-0.5, 0.5])
        values = np.interp(middles, ((ends - counts / 2)[inside, None] + halves).ravel(), distinct[inside].repeat(2))
    return collapse(
        np.concatenate([distinct[:first], values.clip(distinct[first], distinct[last]), distinct[last + 1 :]]),
        np.concatenate([counts[:first], np.diff(edges), counts[last + 1 :]]),
    )


def _curve(logits: Floats, values: Floats, counts: Counts, grid: Floats) -> Floats:
    """The fitted values on the grid. Positive values are fitted as logs, which makes a skewed tail nearly straight."""
    least, weights = values[0], np.sqrt(counts)
    if least <= 0:
        return np.asarray(least + Polynomial.fit(logits, values - least, _DEGREE, w=weights)(grid))
    curve = Polynomial.fit(logits, np.log1p((values - least) / least), _DEGREE, w=weights)
    return np.asarray(least + least * np.expm1(curve(grid)))


def _window(logits: Floats, quantile: float, errors: float, independent_values: float) -> Flags:
    reach = errors / np.sqrt(independent_values * quantile * (1 - quantile))
    return np.asarray(np.abs(logits - special.logit(quantile)) <= min(reach, _WIDEST_LOGITS))
