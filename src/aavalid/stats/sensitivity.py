"""The smallest relative lift that a metric detects, found by injecting lifts into simulated splits."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache

import numpy as np
from scipy import optimize, special

from aavalid.errors import DataError
from aavalid.stats.simulation import Experiment, Simulation
from aavalid.stats.summaries import Sensitivity

POWER = 0.8
_LARGEST_GAIN = 10.0
_LARGEST_LOSS = 1.0


def sensitivity(experiment: Experiment, simulation: Simulation) -> Sensitivity:
    """A lift moves the metric up, or for the alternative `less` down; its size is given as a positive number."""
    alpha, baseline, splits = experiment.alpha, experiment.test.baseline, simulation.first_batch
    if not baseline or not math.isfinite(baseline) or not simulation.differences.any():
        return Sensitivity(None, None, splits.coverage(0.0, alpha))
    direction = -1 if experiment.alternative == "less" else 1
    sign = direction * math.copysign(1, baseline)
    critical = -special.ndtri(alpha / 2 if experiment.alternative == "two-sided" else alpha)
    formula = float((critical + special.ndtri(POWER)) * simulation.differences.std() / abs(baseline))

    @cache
    def surplus(lift: float) -> float:
        """Power beyond the goal, on the probit scale, where it is nearly linear in the lift."""
        estimates = splits.estimates(sign * lift)
        power = np.mean(estimates.significant(alpha) & (estimates.is_loss == (direction < 0)))
        return float(special.ndtri(np.clip(power, 1e-4, 1 - 1e-4)) - special.ndtri(POWER))

    lift = None
    with suppress(DataError):  # A team's own test may refuse lifted values, such as counts that aren't whole.
        lift = _root(surplus, 1.1 * formula, _LARGEST_GAIN if sign > 0 else _LARGEST_LOSS)
    return Sensitivity(lift, formula, splits.coverage(sign * (lift or 0.0), alpha))


def _root(rising: Callable[[float], float], guess: float, largest: float) -> float | None:
    low, high = 0.0, min(guess, largest) or largest
    while rising(high) < 0 and high < largest:
        low, high = high, min(2 * high, largest)
    if rising(high) < 0 or rising(low) >= 0:
        return None
    # As an argument, since SciPy keeps its function in a cycle, which would hold the metric's arrays in memory.
    return float(optimize.brentq(lambda x, f: f(x), low, high, args=(rising,), xtol=1e-300, rtol=0.01, disp=False))
