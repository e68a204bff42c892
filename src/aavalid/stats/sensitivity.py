"""The smallest relative lift that a metric detects, found by injecting lifts into simulated A/A tests."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache

import numpy as np
from scipy import optimize, special

from aavalid.errors import DataError
from aavalid.stats.last_look import last_estimates
from aavalid.stats.rules.base import first_calls
from aavalid.stats.simulation import Experiment, Simulation
from aavalid.stats.summaries import Sensitivity

POWER = 0.8
_NEAR_ENOUGH = 0.003  # A power this near to the goal ends the search. 10,000 replicates measure it to 0.004.
_OVERSHOOT, _LEAST_STEP = 1.1, 0.03
_LARGEST_GAIN = 10.0
_LARGEST_LOSS = 1.0


def sensitivity(experiment: Experiment, simulation: Simulation) -> Sensitivity:
    """The coverage is that of the detectable lift, or of no lift if there is none."""
    rule, (lift, formula) = experiment.rule, find_detectable_lift(experiment, simulation)
    injected = lift * _sign(experiment) if lift else 0.0
    if (estimates := simulation.first_batch.estimates_of_truth(injected, experiment.effect)) is None:
        return Sensitivity(lift, formula, None)
    missed = rule.significant(estimates).any(axis=0).sum() / max(1, rule.is_defined(estimates).sum())
    return Sensitivity(lift, formula, 1 - float(missed))


def find_detectable_lift(experiment: Experiment, simulation: Simulation) -> tuple[float | None, float | None]:
    """By injection, and by the normal formula. Under the alternative `less` it is a drop, given as a positive size."""
    rule, effect, replicates = experiment.rule, experiment.effect, simulation.first_batch
    alpha, baseline = rule.options.alpha, experiment.test.baseline
    differences = simulation.differences if effect == "absolute" else last_estimates(replicates, "absolute").differences
    differences = differences[np.isfinite(differences)]
    if not baseline or not math.isfinite(baseline) or not differences.any():
        return None, None
    direction, sign = -1 if rule.options.alternative == "less" else 1, _sign(experiment)
    formula = float((special.ndtri(POWER) - special.ndtri(alpha / rule.sides)) * differences.std() / abs(baseline))

    @cache
    def surplus(lift: float) -> float:
        """Power beyond the goal, on the probit scale, where it is nearly linear in the lift."""
        calls = rule.calls(replicates.estimates(sign * lift, effect)) if lift else simulation.calls
        if abs((power := np.mean(first_calls(calls) == direction)) - POWER) < _NEAR_ENOUGH:
            return 0.0
        return float(special.ndtri(np.clip(power, 1e-4, 1 - 1e-4)) - special.ndtri(POWER))

    lift = None
    with suppress(DataError):  # A custom test may refuse lifted values.
        lift = _root(surplus, 1.1 * formula, _LARGEST_GAIN if sign > 0 else _LARGEST_LOSS)
    return lift, formula


def _sign(experiment: Experiment) -> float:
    """Of the lift that moves the metric the way that the test looks for."""
    return math.copysign(1, experiment.test.baseline) * (-1 if experiment.rule.options.alternative == "less" else 1)


def _root(rising: Callable[[float], float], guess: float, largest: float) -> float | None:
    low, high = 0.0, min(guess, largest) or largest
    while rising(high) < 0 and high < largest:
        # The next guess lies a little past where the line through the last two reaches the goal.
        slope = (rising(high) - rising(low)) / (high - low)
        step = -_OVERSHOOT * rising(high) / slope if slope > 0 else math.inf
        low, high = high, min(high + max(_LEAST_STEP * high, min(step, high)), largest)
    if rising(high) < 0 or rising(low) >= 0:
        return None
    # `rising` is passed in `args` because SciPy keeps its function in a reference cycle, which would hold the data.
    return float(optimize.brentq(lambda x, f: f(x), low, high, args=(rising,), xtol=1e-300, rtol=0.01, disp=False))
