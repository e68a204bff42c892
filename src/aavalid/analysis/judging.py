"""Simulates one comparison of arms, and puts what it found in a result."""

from dataclasses import replace

from aavalid.analysis.prepared import PreparedMetric, Purpose
from aavalid.analysis.undefined import why_undefined
from aavalid.model.rates import Rates
from aavalid.model.results import OtherAnalysis, Result
from aavalid.model.splits import Comparison
from aavalid.stats.classic import classic_tests, histograms
from aavalid.stats.limits import Effect
from aavalid.stats.looks import look_rates
from aavalid.stats.sensitivity import sensitivity
from aavalid.stats.simulation import Experiment, Simulation
from aavalid.stats.verdict import Judgement

_MAX_ROUNDS = 4


def simulate(metric: PreparedMetric, experiment: Experiment, other_effect: Effect | None = None) -> Simulation:
    rounds = [metric.settings.planned_simulations] * _MAX_ROUNDS
    return experiment.run(rounds, metric.seed(Purpose.VERDICT), other_effect=other_effect, last_look=peeks(metric))


def peeks(metric: PreparedMetric) -> bool:
    """Whether the team looks more than once at a test that is made for one look."""
    return metric.measurements.looks > 1 and not metric.settings.rule.allows_peeking


def judged(blank: Result, metric: PreparedMetric, comparison: Comparison) -> tuple[Result, Simulation | None]:
    if metric.untestable_reason:
        return replace(blank, verdict="untestable", promise_verdict="untestable", reason=metric.untestable_reason), None
    experiment, other_effect = metric.experiment(comparison), _other_effect(metric)
    simulation = simulate(metric, experiment, other_effect)
    found, last, promise = simulation.judgement, simulation.last_look, experiment.promise
    result = replace(
        blank,
        verdict=found.verdict,
        promise_verdict=found.promise_verdict,
        reason=_reason(metric, experiment, simulation),
        last_look=rates(last) if last else None,
        simulations=found.simulations,
        undefined_splits=found.undefined,
        extrapolated=experiment.design.allocation.resampled,
        enumerated=experiment.design.exhaustive is not None,
        analysis=replace(blank.analysis, promise="at_most_alpha" if promise.is_ceiling else "alpha"),
    )
    if found.verdict == "untestable":
        return result, simulation
    p_values, differences, other = simulation.p_values, simulation.differences, simulation.other_effect
    return replace(
        result,
        failure=found.failure,
        false_positive_rate=found.rate.estimate,
        rate_interval=found.rate.interval,
        lower_rate=found.lower.estimate,
        higher_rate=found.higher.estimate,
        ks_distance=found.distance.estimate if found.distance else None,
        classic=classic_tests(p_values, differences) if promise.is_uniform and not result.enumerated else None,
        histograms=histograms(p_values, differences),
        sensitivity=sensitivity(experiment, simulation),
        looks=look_rates(experiment, simulation.calls) if metric.settings.looks else None,
        plain_test=rates(found.floor) if found.floor and promise.is_ceiling else None,
        other_analyses=(OtherAnalysis(effect=other_effect, **vars(rates(other))),) if other and other_effect else None,
        p_values=p_values,
        differences=differences,
    ), simulation


def rates(found: Judgement) -> Rates:
    if found.verdict == "untestable":
        return Rates(verdict=found.verdict, simulations=found.simulations)
    return Rates(
        verdict=found.verdict,
        failure=found.failure,
        simulations=found.simulations,
        false_positive_rate=found.rate.estimate,
        lower_rate=found.lower.estimate,
        higher_rate=found.higher.estimate,
        rate_interval=found.rate.interval,
        ks_distance=found.distance.estimate if found.distance else None,
    )


def _other_effect(metric: PreparedMetric) -> Effect | None:
    """The same sums give both effects, and most platforms show the relative one."""
    if not metric.test.judges_lifts:
        return None
    if metric.settings.effect == "relative":
        return "absolute"
    return "relative" if metric.tested.level > 0 else None


def _reason(metric: PreparedMetric, experiment: Experiment, simulation: Simulation) -> str | None:
    settings, found = metric.settings, simulation.last_look or simulation.judgement
    if found.verdict == "untestable":
        return why_undefined(metric, simulation.first_batch, found.undefined / found.simulations)
    if (least_p := least_p_value(experiment)) > settings.alpha:
        return (
            f"this design can't reach alpha: with only {experiment.design.possible_assignments():,.0f} possible "
            f"assignments, no p-value below {least_p:.2g} can be right"
        )
    if found.verdict == "borderline" and found.failure is None and simulation.judgement.verdict != "invalid":
        return f"{found.simulations:,} A/A tests are too few to tell; raise `simulations`"
    return None


def least_p_value(experiment: Experiment) -> float:
    """The chance of the most extreme assignment. With equal arms, its mirror image is as extreme."""
    control, treatment, *_ = experiment.design.allocation.shares
    return (experiment.rule.sides if control == treatment else 1) / experiment.design.possible_assignments()
