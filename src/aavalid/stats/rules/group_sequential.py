"""Lan and DeMets' (1983) bounds on z, spending alpha t² by the share t of the experiment's days that has passed.

The bounds allow for how much each look shares with the one before. Where values grow, that is less than the share of
IDs suggests, and bounds for equal steps would spend more than alpha.
"""

import math
from functools import cached_property

import numpy as np
from scipy import optimize, special

from aavalid.stats.arrays import Floats
from aavalid.stats.methods.base import Estimates
from aavalid.stats.rules.base import Rule

_FAR = 8.0  # Standard deviations beyond which no chance is left
_LEAST_STEP = 0.05  # Looks that differ by less are taken to differ by this, which keeps the grid small and errs safely.


class GroupSequential(Rule):
    is_ceiling = True

    def p_values(self, estimates: Estimates) -> Floats:
        """Each look's own p-value, scaled so that its bound lies at alpha."""
        return np.minimum(self.tail(self.extremity(estimates)) * self.options.alpha / self._levels[:, None], 1.0)

    @cached_property
    def _levels(self) -> Floats:
        options = self.options
        return self.tail(bounds(np.array(options.progress), options.correlations(), options.alpha, self.sides))


def bounds(progress: Floats, correlations: Floats, alpha: float, sides: int) -> Floats:
    """Integrates, look by look, the density of z over the paths that have not yet stopped."""
    steps = np.sqrt(1 - np.append(0, correlations).clip(0, 1) ** 2).clip(_LEAST_STEP)
    nodes, weights = special.roots_legendre(round(40 + 20 / steps.min()))
    grid, chances, found = np.zeros(1), np.ones(1), []
    for step, spend in zip(steps, np.diff(alpha * progress**2, prepend=0), strict=True):
        means = grid * math.sqrt(1 - step**2)
        found.append(optimize.brentq(_overspent, 0, _FAR, (means, chances, step, sides, spend), 1e-12))
        low, high = -found[-1] if sides == 2 else -_FAR, found[-1]
        grid = low + (high - low) * (nodes + 1) / 2
        density = (np.exp(-(((grid[:, None] - means) / step) ** 2) / 2) * chances).sum(axis=1)
        chances = density / (step * math.sqrt(math.tau)) * weights * (high - low) / 2
    return np.array(found)


def _overspent(bound: float, means: Floats, chances: Floats, step: float, sides: int, spend: float) -> float:
    return float(sides * (special.ndtr((means - bound) / step) * chances).sum() - spend)
