"""A real experiment's own result, in sentences."""

from aavalid.messages.formats import number, p_value, percent
from aavalid.messages.harm import harm
from aavalid.messages.problems import PROBLEM_TITLES
from aavalid.model.observed import Observed
from aavalid.model.results import Result


def observed_text(result: Result) -> str:
    observed = result.observed
    if observed is None:
        return ""
    parts = [_own_result(result, observed)]
    if observed.problems:
        titles = [PROBLEM_TITLES[kind] for kind in observed.problems]
        parts.append(f"The experiment itself can't be trusted. {'. '.join(titles)}.")
    if alone := observed.control_alone:
        rate = "" if alone.false_positive_rate is None else f", as {harm(result, alone)}"
        parts.append(
            f"The arms differ so much that pooling them distorts this check: control alone is {alone.verdict}{rate}."
        )
    return " ".join(parts)


def chance(to_win: float) -> str:
    return "over 99.9%" if to_win > 0.999 else "under 0.1%" if to_win < 0.001 else f"{to_win:.1%}"


def _own_result(result: Result, observed: Observed) -> str:
    arms = f"In the experiment, {observed.treatment} against {observed.control}"
    if observed.p_value is None or observed.difference is None:
        return f"{arms} has no p-value."
    if result.analysis.effect == "relative":
        difference = f"a lift of {'+' if observed.difference >= 0 else '-'}{percent(abs(observed.difference))}"
    else:
        kind = "rank difference" if result.analysis.method.estimates == "ranks" else "difference"
        difference = f"a {kind} of {number(observed.difference)}"
    when = f" at its strongest, on day {observed.day}" if observed.day else ""
    evidence = f"{'' if observed.p_value < result.alpha else 'not '}significant at {p_value(observed.p_value)}"
    if observed.chance_to_win is not None:
        evidence = f"with a chance to win of {chance(observed.chance_to_win)}{' by the last day' if when else ''}"
    text = f"{arms} shows {difference}{when}, {evidence}"
    if (by_chance := observed.randomisation_p_value) is None:
        return f"{text}."
    is_unmatched = not result.enumerated and round(by_chance * ((result.simulations or 0) + 1)) <= 1
    matched = "no A/A test looks" if is_unmatched else f"{percent(by_chance)} of A/A tests look"
    return f"{text}, {'but' if observed.holds is False else 'and'} {matched} as strong."
