"""Lan and DeMets' (1983) bounds on z, spending alpha t² by the share t of the experiment's days that has passed."""

import math
from functools import lru_cache

import numpy as np
from scipy import optimize, special

from aavalid.stats.arrays import Floats
from aavalid.stats.methods.base import Estimates
from aavalid.stats.rules.base import Rule

_FAR = 8.0  # Standard deviations beyond which no chance is left


class GroupSequential(Rule):
    is_ceiling = True

    def p_values(self, estimates: Estimates) -> Floats:
        """Each look's own p-value, scaled so that its bound lies at alpha."""
        alpha = self.options.alpha
        levels = self.tail(np.array(bounds(self.options.progress, alpha, self.sides)))
        return np.minimum(self.tail(self.extremity(estimates)) * alpha / levels[:, None], 1.0)


@lru_cache
def bounds(progress: tuple[float, ...], alpha: float, sides: int) -> tuple[float, ...]:
    """By integrating, look by look, the density of the score over the paths that have not yet stopped."""
    steps, spends = np.diff([0, *progress]), np.diff([0, *(alpha * share**2 for share in progress)])
    nodes, weights = special.roots_legendre(round(40 + 20 / math.sqrt(steps.min())))
    scores, chances, found = np.zeros(1), np.ones(1), []
    for share, step, spend in zip(progress, np.sqrt(steps), spends, strict=True):
        limit = optimize.brentq(_overspent, 0, _FAR * math.sqrt(share), (scores, chances, step, sides, spend), 1e-12)
        found.append(limit / math.sqrt(share))
        floor = -limit if sides == 2 else -_FAR * math.sqrt(share)
        grid = floor + (limit - floor) * (nodes + 1) / 2
        density = (np.exp(-(((grid[:, None] - scores) / step) ** 2) / 2) * chances).sum(axis=1)
        scores, chances = grid, density / (step * math.sqrt(math.tau)) * weights * (limit - floor) / 2
    return tuple(found)


def _overspent(limit: float, scores: Floats, chances: Floats, step: float, sides: int, spend: float) -> float:
    return float(sides * (special.ndtr((scores - limit) / step) * chances).sum() - spend)
