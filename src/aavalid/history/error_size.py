"""How far a metric is from valid, as one number, so that two nights of an episode can be compared."""

import math
from typing import NamedTuple

from aavalid.model.results import Result

_UNTESTABLE = 1e6  # Worse than any rate.
_Z = 2.576  # For a 99% margin, as the verdict's intervals have.
_KS_MARGIN = 1.63  # Kolmogorov's 99% quantile, over the root of the number of A/A tests


class ErrorSize(NamedTuple):
    """In units of the limit: under the defaults, 7.5% false positives is 1, and 10% is 2."""

    size: float
    margin: float
    """The simulation's noise."""


def error_size(result: Result) -> ErrorSize:
    """The largest error among the rates and the KS distance.

    It is at least 1, so that a change within the limits never counts as a doubling.
    """
    if result.metric_verdict == "untestable":
        return ErrorSize(_UNTESTABLE, 0)
    rates = result.plain_test if result.plain_test and result.fails_plain_test else result.metric_rates
    may_be_low = result.analysis.promise == "at_most_alpha" and not result.fails_plain_test
    limits, tests = result.limits, max(rates.simulations, 1)
    measures = [(rates.false_positive_rate, result.alpha, limits.invalid_rate)]
    if result.analysis.is_two_sided:
        measures += [
            (rate, result.alpha / 2, limits.invalid_direction) for rate in (rates.lower_rate, rates.higher_rate)
        ]

    errors = [ErrorSize(1, 0)]
    for rate, nominal, (low, high) in measures:
        if rate is not None and (rate > nominal or not may_be_low):
            limit = nominal * (high - 1 if rate > nominal else 1 - low)
            errors.append(ErrorSize(abs(rate - nominal) / limit, _Z * math.sqrt(rate * (1 - rate) / tests) / limit))
    if rates.ks_distance is not None:
        margin = _KS_MARGIN / math.sqrt(tests)
        errors.append(ErrorSize(rates.ks_distance / limits.invalid_ks, margin / limits.invalid_ks))
    worst = max(errors)
    return worst._replace(margin=0) if result.enumerated else worst
