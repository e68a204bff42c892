"""What a verdict's rates mean for experiments, as a clause."""

from aavalid.messages.formats import percent
from aavalid.model.analysis import Analysis
from aavalid.model.results import Rates, Result

_LEANING, _NEARLY_ALL = 0.7, 0.9  # Of false positives, in one direction


def harm(result: Result, found: Result | Rates | None = None) -> str:
    """Of the result itself, or of another analysis of it."""
    found = found or result
    rate, lower, higher = found.false_positive_rate or 0, found.lower_rate or 0, found.higher_rate or 0
    is_ceiling = result.analysis.promise == "at_most_alpha"
    tests = f"all {result.simulations:,} possible A/A tests" if result.enumerated and found is result else "A/A tests"
    share, nominal = f"{percent(rate)} of {tests} come out significant", f"{100 * result.alpha:g}%"
    expected = f"at most {nominal}" if is_ceiling else nominal
    if found.failure == "inflated":
        leaning = max(lower, higher) / rate if result.analysis.is_two_sided else 0
        side = "losses" if lower > higher else "wins"
        if leaning > _LEANING:
            return f"{share}, {'nearly all' if leaning > _NEARLY_ALL else 'mostly'} as {side}"
        return f"{share}, where {expected} should"
    if found.failure == "lopsided":
        rates = f"{percent(lower)} false losses and {percent(higher)} false wins"
        return f"A/A tests give {rates}, where each should be {'at most ' if is_ceiling else ''}{50 * result.alpha:g}%"
    if found.failure == "conservative":
        share = f"only {share}" if rate else "no A/A test comes out significant"
        return f"{share}, where {nominal} should, so real effects will be missed"
    if found.failure == "non_uniform":
        extent = f"off by up to {result.ks_distance:.2f}" if found is result else "uneven"
        return f"{share}, but the p-values are {extent}"
    if is_ceiling:
        return f"{share}, where {expected} may"
    return share if result.alpha == Analysis.alpha else f"{share}, where {nominal} should"
