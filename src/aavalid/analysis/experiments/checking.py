"""One real experiment, from its units and metrics to its problems and results."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from aavalid.analysis.experiments.clustering import Clustering, find_clustering
from aavalid.analysis.experiments.imbalance import Imbalance, find_imbalance, missing_values_problem
from aavalid.analysis.experiments.large import LargeExperiment, SummedMetric, score_summed
from aavalid.analysis.experiments.lineup import unit_strata
from aavalid.analysis.experiments.measured import FailedMetric, MeasuredMetric
from aavalid.analysis.experiments.observing import Contrast
from aavalid.analysis.experiments.sample_ratio import PlannedSplit, sample_ratio_problem
from aavalid.analysis.experiments.scorecard import Scored, any_rates, failed_results, score, with_adjusted_p_values
from aavalid.errors import DataError
from aavalid.messages import problems as sentences
from aavalid.model.enrolment import Enrolment
from aavalid.model.experiment_results import ExperimentResult, Problem
from aavalid.model.results import Result
from aavalid.model.splits import Split
from aavalid.stats.experiments.redrawing import RealArms

_MINOR_SHARE = 0.001  # Of the IDs. Shared devices put a few in several arms in almost every real log.
_EARLIER = "\0earlier"


def check_experiment(
    name: str,
    enrolment: Enrolment,
    metrics: Sequence[MeasuredMetric | FailedMetric],
    split: Split | None,
    level: float,
    *,
    shared_assignment: Problem | None = None,
    large: LargeExperiment | None = None,
    advance: Callable[[], None] = lambda: None,
) -> ExperimentResult:
    """`level` is one of `levels`. Raises DataError if the arms contradict the split or the design.

    With `large`, the enrolment and the metrics are those of a plain sample, and serve only to look for problems.
    """
    everyone = large.enrolment if large else enrolment
    arms, sizes = everyone.arms.levels, everyone.sizes
    measured = [metric for metric in metrics if isinstance(metric, MeasuredMetric)]
    is_exact = any(not (each.settings.design.is_independent or each.settings.strata) for each in measured)
    plan, clustering = PlannedSplit.of(split, arms, is_exact), find_clustering(enrolment, level)
    if large:
        real, scored = None, {m.name: score_summed(m, arms, plan) for m in large.metrics if isinstance(m, SummedMetric)}
    else:
        real = RealArms(
            enrolment.arms.codes.astype(np.int64),
            len(arms),
            clustering.clusters if clustering else None,
            unit_strata(enrolment.arms, measured),
            tuple(plan.shares if plan.p_value(sizes) >= level else sizes / sizes.sum()),
        )
        scored = score(measured, real, arms, plan, advance) if measured else {}
    every: list[Scored] = []
    for metric in large.metrics if large else metrics:
        every += map(Scored, failed_results(metric, plan)) if isinstance(metric, FailedMetric) else scored[metric.name]

    found = [_clustered(clustering, every), _several_arms(everyone)]
    if not (clustering and clustering.is_strong):
        found += [
            sample_ratio_problem(everyone, plan, level),
            _unequal_before(find_imbalance(enrolment, measured, level), real, arms),
            missing_values_problem(enrolment, measured, level),
            shared_assignment,
        ]
    problems = tuple(sorted(filter(None, found), key=lambda problem: problem.minor))

    results = (_in_context(each, problems, plan.pearson_p_value(sizes)) for each in with_adjusted_p_values(every))
    any_significant_rate, any_win_rate = any_rates(every)
    return ExperimentResult(
        name=name,
        arms=dict(zip(arms, sizes.tolist(), strict=True)),
        split=plan.split.label,
        left_out_ids=everyone.left_out_ids,
        problems=problems,
        any_significant_rate=any_significant_rate,
        any_win_rate=any_win_rate,
        results=tuple(results),
        not_checked=_not_checked(large.stride) if large else None,
    )


def _not_checked(stride: int) -> str:
    return (
        "This experiment is sampled. Its results and its sample ratio come from all its IDs, and other problems were "
        f"looked for in one ID in {stride:,}. Each metric has a sample of its own, so the chance of a false winner in "
        "the whole scorecard was not checked. The samples pool the arms, so control was not checked alone."
    )


def _in_context(result: Result, problems: Sequence[Problem], sample_ratio_p_value: float) -> Result:
    if result.observed is None:
        return result
    observed = replace(
        result.observed,
        problems=tuple(problem.kind for problem in problems if not problem.minor),
        sample_ratio_p_value=None if result.segment else sample_ratio_p_value,
    )
    return replace(result, observed=observed)


def _several_arms(enrolment: Enrolment) -> Problem | None:
    count, others = enrolment.left_out_ids, int(enrolment.sizes.sum())
    if not count:
        return None
    is_minor = count < _MINOR_SHARE * (count + others)
    return Problem(kind="several_arms", sentence=sentences.several_arms(count, others), minor=is_minor)


def _clustered(clustering: Clustering | None, scored: Sequence[Scored]) -> Problem | None:
    """The problem, with the false-positive rate of the worst metric when whole clusters are shuffled."""
    if clustering is None:
        return None
    harms = [
        (float((each.shuffles.calls != 0).mean()), each.result.metric, p_value)
        for each in scored
        if each.shuffles and each.result.observed and (p_value := each.result.observed.randomisation_p_value)
    ]
    sentence = clustering.sentence
    if harms:
        rate, metric, p_value = max(harms)
        sentence += f" {sentences.by_cluster(clustering.groups, metric, rate, p_value)}"
    return Problem(kind="clustered", sentence=sentence, p_value=clustering.agreement.p_value)


def _unequal_before(imbalance: Imbalance | None, arms: RealArms | None, names: tuple[str, ...]) -> Problem | None:
    """The problem, and if the metric has a significant result, its p-value after adjusting for the difference."""
    if imbalance is None:
        return None
    metric, sentence = imbalance.metric, imbalance.problem.sentence
    if arms and not imbalance.is_adjusted_for:
        with suppress(ValueError, DataError):  # Not every test takes covariates.
            settings = metric.settings.changed({"covariates": [*metric.settings.covariates, _EARLIER]})
            data = replace(metric.data, covariates=metric.data.covariates | {_EARLIER: imbalance.column})
            plain = Contrast.of(metric.data, metric.settings, arms, metric.units)
            before, arm = min((plain.observe(arm, names).p_value or 1.0, arm) for arm in range(1, arms.count))
            adjusted = Contrast.of(data, settings, arms, metric.units).observe(arm, names).p_value
            if before < settings.alpha and adjusted is not None:
                sentence += f" {sentences.once_adjusted(metric.name, before, adjusted, settings.alpha)}"
    return replace(imbalance.problem, sentence=sentence)
