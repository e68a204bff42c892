"""Decides when the chance to win is near 0 or 1. Its p-value is twice the distance from there, or once if one-sided."""

import numpy as np

from aavalid.stats.arrays import Floats
from aavalid.stats.methods.base import Estimates
from aavalid.stats.rules.base import Rule, RuleOptions


class Bayesian(Rule):
    def __init__(self, options: RuleOptions, prior_sd: float | None) -> None:
        super().__init__(options)
        self.prior_sd = prior_sd
        self.is_ceiling = prior_sd is not None  # A prior at zero only ever pulls a result back.

    @np.errstate(over="ignore")
    def p_values(self, estimates: Estimates) -> Floats:
        extremity = self.extremity(estimates)
        if self.prior_sd is not None:
            assert estimates.lift_errors is not None
            # A normal prior on the lift, centred on zero, combined with the estimate by their precisions.
            extremity = extremity / np.sqrt(1 + (estimates.lift_errors / self.prior_sd) ** 2)
        return self.tail(extremity)
