"""What a verdict's rates mean for experiments, as a clause."""

from aavalid.messages.descriptions import effect_name
from aavalid.messages.formats import percent
from aavalid.model.analysis import Analysis
from aavalid.model.rates import Rates
from aavalid.model.results import Result

_MOSTLY, _NEARLY_ALL = 0.7, 0.9  # Of false positives, in one direction


def power_loss(result: Result) -> str:
    """Why the metric misses real effects. A conservative rule is rarely significant, so the plain test is quoted."""
    found = result.sensitivity
    if result.fails_plain_test and (plain := result.plain_test):
        rate = plain.false_positive_rate or 0
        if result.metric_rates.failure == "conservative":
            when = " at the last look" if result.looks else ""
            sign = f"with a plain test{when}, {_too_few(rate, 'A/A tests', result.alpha)}"
        else:
            sign = f"a plain test's p-values are off by up to {plain.ks_distance or 0:.2f}"
    else:
        sign = _too_few(result.false_positive_rate or 0, _tests(result, result), result.alpha)
    # An outlier that arrives late spares the early looks, so their detectable lift would hide the loss.
    if found is None or found.formula_lift is None or result.looks:
        return f"{sign}, so real effects will be missed"
    effect = effect_name(result.analysis)
    if found.detectable_lift is None:
        return f"{sign}, and it detects no {effect} at all"
    return f"{sign}, and it detects no {effect} under {percent(found.detectable_lift)}"


def _too_few(rate: float, tests: str, alpha: float) -> str:
    share = f"only {percent(rate)} of {tests} come out significant" if rate else "no A/A test comes out significant"
    return f"{share}, where {100 * alpha:g}% should"


def _tests(result: Result, found: Result | Rates) -> str:
    return f"all {result.simulations:,} possible A/A tests" if result.enumerated and found is result else "A/A tests"


def harm(result: Result, found: Result | Rates | None = None) -> str:
    """What the error rates mean for experiments. `found` has the rates of another analysis, such as the last look."""
    found = found or result
    rate, lower, higher = found.false_positive_rate or 0, found.lower_rate or 0, found.higher_rate or 0
    is_ceiling = result.analysis.promise == "at_most_alpha"
    tests = _tests(result, found)
    share, nominal = f"{percent(rate)} of {tests} come out significant", f"{100 * result.alpha:g}%"
    expected = f"at most {nominal}" if is_ceiling else nominal
    if found.failure == "inflated":
        leaning = max(lower, higher) / rate if result.analysis.is_two_sided else 0
        side = "losses" if lower > higher else "wins"
        if leaning > _MOSTLY:
            unusual = "" if result.alpha == Analysis.alpha else f", where {expected} should"
            return f"{share}, {'nearly all' if leaning > _NEARLY_ALL else 'mostly'} as {side}{unusual}"
        return f"{share}, where {expected} should"
    if found.failure == "lopsided":
        rates = f"{percent(lower)} false losses and {percent(higher)} false wins"
        return f"A/A tests give {rates}, where each should be {'at most ' if is_ceiling else ''}{50 * result.alpha:g}%"
    if found.failure == "conservative":
        return f"{_too_few(rate, tests, result.alpha)}, so real effects will be missed"
    if found.failure == "non_uniform":
        if result.analysis.inference == "bayesian":
            return f"{share}, but the chance to win is often far from right"
        extent = "uneven" if found.ks_distance is None else f"off by up to {found.ks_distance:.2f}"
        return f"{share}, but the p-values are {extent}"
    if is_ceiling:
        return f"{share}, where {expected} may"
    return share if result.alpha == Analysis.alpha else f"{share}, where {nominal} should"
