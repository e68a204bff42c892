"""The asymptotic confidence sequence of Waudby-Smith et al. (arXiv 2103.06476), as GrowthBook, PostHog and Eppo run."""

import math

import numpy as np

from aavalid.stats.arrays import Floats
from aavalid.stats.methods.base import Estimates
from aavalid.stats.rules.base import Rule, RuleOptions


class Sequential(Rule):
    is_ceiling = True

    def __init__(self, options: RuleOptions, tuning: int) -> None:
        super().__init__(options)
        self.tuning = tuning

    @np.errstate(over="ignore", divide="ignore")
    def p_values(self, estimates: Estimates) -> Floats:
        # The mixture's width that makes the bound tightest at `tuning` IDs. One side takes it at twice the alpha.
        log_alpha = math.log(self.options.alpha * 2 / self.sides)
        width = (math.log(1 - 2 * log_alpha) - 2 * log_alpha) / self.tuning
        information = width * (estimates.sizes[0] + estimates.sizes[1])
        evidence = np.maximum(self.extremity(estimates), 0) ** 2 * information / (2 * (1 + information))
        odds = np.exp(evidence) if self.sides == 2 else 2 * np.expm1(evidence)
        return np.asarray(np.minimum(np.sqrt(1 + information) / odds, 1.0))
