"""A real experiment's own result, in sentences."""

from aavalid.messages.formats import number, p_value, percent
from aavalid.model.results import Observed, Result


def observed_text(result: Result) -> str:
    observed = result.observed
    if observed is None:
        return ""
    parts = [_own_result(result, observed)]
    if observed.has_sample_ratio_mismatch:
        parts.append(
            f"The arms' sizes don't fit the planned {result.key.comparison.split.label}: {observed.control} has "
            f"{observed.control_ids:,} IDs and {observed.treatment} {observed.treatment_ids:,} "
            f"({p_value(observed.sample_ratio_p_value or 0)}). Give the planned split, or check the assignment."
        )
    if alone := observed.control_alone:
        rate = (
            "" if alone.false_positive_rate is None else f", with {percent(alone.false_positive_rate)} false positives"
        )
        parts.append(
            f"The arms differ so much that pooling them distorts this check: control alone is {alone.verdict}{rate}."
        )
    return " ".join(parts)


def _own_result(result: Result, observed: Observed) -> str:
    arms = f"In the experiment, {observed.treatment} against {observed.control}"
    if observed.p_value is None or observed.difference is None or observed.randomisation_p_value is None:
        return f"{arms} has no p-value."
    if result.analysis.effect == "relative":
        difference = f"a lift of {'+' if observed.difference >= 0 else '-'}{percent(abs(observed.difference))}"
    else:
        difference = (
            f"a {'rank ' * (result.analysis.method.estimates == 'ranks')}difference of {number(observed.difference)}"
        )
    own, by_chance = observed.p_value < result.alpha, observed.randomisation_p_value < result.alpha
    return (
        f"{arms} shows {difference}, {'' if own else 'not '}significant at {p_value(observed.p_value)}, "
        f"{'and' if own == by_chance else 'but'} {percent(observed.randomisation_p_value)} of A/A tests look as strong."
    )
