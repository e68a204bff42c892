"""How false positives build up from look to look, and from which look on it is safe to start."""

from itertools import takewhile

import numpy as np

from aavalid.stats.rules.base import Calls
from aavalid.stats.simulation import Experiment
from aavalid.stats.summaries import LookRates
from aavalid.stats.verdict import judge


def look_rates(experiment: Experiment, calls: Calls) -> LookRates:
    days = [day + 1 for day in experiment.test.data.look_days]
    so_far, from_here = np.zeros_like(calls), np.zeros_like(calls)
    for look in range(len(calls)):
        so_far[look] = np.where(so_far[look - 1] != 0, so_far[look - 1], calls[look]) if look else calls[look]
        from_here[-1 - look] = np.where(calls[-1 - look] != 0, calls[-1 - look], from_here[-look] if look else 0)

    def is_safe(look: int) -> bool:
        p_values, is_exact = np.zeros(calls.shape[1]), experiment.design.exhaustive is not None
        promise = experiment.promise._replace(is_uniform=False)
        return judge(p_values, from_here[look], promise, experiment.limits, is_exact).verdict == "valid"

    safe = list(takewhile(is_safe, reversed(range(len(calls)))))
    return LookRates(
        days=tuple(days),
        lower_rates=tuple((so_far < 0).mean(axis=1).tolist()),
        higher_rates=tuple((so_far > 0).mean(axis=1).tolist()),
        false_positive_rates=tuple((so_far != 0).mean(axis=1).tolist()),
        rates_from_day=tuple((from_here != 0).mean(axis=1).tolist()),
        safe_from_day=days[safe[-1]] if safe else None,
    )
