"""The fixed-horizon rule. The other rules override how it turns a statistic into a p-value."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from scipy import special

from aavalid.stats.arrays import Flags, Floats
from aavalid.stats.limits import Alternative, MinimumData
from aavalid.stats.methods.base import Estimates
from aavalid.stats.student import upper_tail

_DRAWS_THAT_MATTER = 0.05  # If fewer replicates could be draws, the rate of wins and losses is still about alpha.

Calls = NDArray[np.int8]
"""An array of (look, replicate): -1 for a significant loss, 1 for a significant win, and otherwise 0."""


@dataclass(frozen=True)
class RuleOptions:
    """What every rule is given. A rule's own options are declared by its entry in RULES."""

    alpha: float
    alternative: Alternative = "two-sided"
    progress: tuple[float, ...] = (1.0,)
    """The share of the experiment's days that has passed at each look."""
    minimum_data: MinimumData = field(default_factory=MinimumData)
    min_lift: float = 0.0
    """A significant result with a smaller relative lift is a draw: it keeps its p-value, and is no win or loss."""
    correlations: Callable[[], Floats] = lambda: np.empty(0)
    """The correlation of each look's statistic with the next. Few rules need these, so they are computed on demand."""


@dataclass(frozen=True)
class Decisions:
    p_values: Floats
    """Each replicate's minimum p-value over the looks. It is NaN if no look has one."""
    calls: Calls


class Rule:
    """Significant at the first look whose p-value is below alpha."""

    is_ceiling = False
    """Whether it promises at most alpha, and not alpha itself."""

    def __init__(self, options: RuleOptions) -> None:
        self.options, self.sides = options, 2 if options.alternative == "two-sided" else 1

    def p_values(self, estimates: Estimates) -> Floats:
        if estimates.p_values is not None:
            return estimates.p_values
        return self.tail(self.extremity(estimates), estimates.degrees_of_freedom)

    def decide(self, estimates: Estimates) -> Decisions:
        estimates = self.shown(estimates)
        p_values = self.p_values(estimates)
        return Decisions(np.fmin.reduce(p_values), self._directed(p_values < self.options.alpha, estimates))

    def calls(self, estimates: Estimates) -> Calls:
        return self._directed(self.significant(estimates), estimates)

    def significant(self, estimates: Estimates) -> Flags:
        """Draws included, so this also says where the confidence interval leaves out zero."""
        return self.p_values(self.shown(estimates)) < self.options.alpha

    def may_draw(self, estimates: Estimates) -> bool:
        """Whether results as precise as these can be significant with less than the minimum lift."""
        if estimates.lift_errors is None:
            return False
        smallest_significant = -special.ndtri(self.options.alpha / self.sides) * estimates.lift_errors
        return bool((smallest_significant < self.options.min_lift).mean(axis=1).max() > _DRAWS_THAT_MATTER)

    def is_defined(self, estimates: Estimates) -> Flags:
        return np.asarray(~np.isnan(self.shown(estimates).statistics).all(axis=0))

    def extremity(self, estimates: Estimates) -> Floats:
        """The statistic, signed so that large values are significant."""
        statistics, alternative = estimates.statistics, self.options.alternative
        signed = np.abs(statistics) if self.sides == 2 else statistics if alternative == "greater" else -statistics
        return signed - estimates.continuity

    def tail(self, extremity: Floats, freedom: Floats | None = None) -> Floats:
        share = special.ndtr(-extremity) if freedom is None else upper_tail(extremity, freedom)
        return np.minimum(self.sides * share, 1.0)

    def _directed(self, significant: Flags, estimates: Estimates) -> Calls:
        if self.options.min_lift and estimates.lift_errors is not None:
            significant = significant & (np.abs(estimates.statistics * estimates.lift_errors) >= self.options.min_lift)
        is_loss = estimates.is_loss if self.sides == 2 else self.options.alternative == "less"
        return significant.astype(np.int8) * (1 - 2 * np.asarray(is_loss, np.int8))

    def shown(self, estimates: Estimates) -> Estimates:
        """Undefined wherever the platform would show no result."""
        if (least := self.options.minimum_data) == MinimumData():
            return estimates
        totals = estimates.totals and estimates.totals()
        shown = np.minimum(*estimates.sizes) >= least.ids_per_arm
        if totals and least.larger_total:
            shown &= (np.maximum(*totals) >= least.larger_total - 1e-6) & (totals[0] != 0) & (totals[1] != 0)
        if totals and least.conversions_per_arm:
            shown &= np.rint(np.minimum(*totals)) >= least.conversions_per_arm
        p_values = None if estimates.p_values is None else np.where(shown, estimates.p_values, np.nan)
        return replace(estimates, statistics=np.where(shown, estimates.statistics, np.nan), p_values=p_values)


def first_calls(calls: Calls) -> Calls:
    """Each replicate's call at its first significant look."""
    return np.asarray(calls[0] if len(calls) == 1 else calls[(calls != 0).argmax(axis=0), np.arange(calls.shape[1])])
