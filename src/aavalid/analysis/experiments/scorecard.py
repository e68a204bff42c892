"""An experiment's metrics: each one's verdict at the arms' own sizes, its real result, and all of them together."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from aavalid.analysis import checks
from aavalid.analysis.experiments.levels import ONE_LOOK
from aavalid.analysis.experiments.lineup import lined_up
from aavalid.analysis.experiments.measured import FailedMetric, MeasuredMetric
from aavalid.analysis.experiments.observing import SHUFFLE_STREAM, Contrast
from aavalid.analysis.experiments.sample_ratio import PlannedSplit
from aavalid.analysis.segments import segment_data
from aavalid.errors import DataError
from aavalid.model.metric_data import MetricData
from aavalid.model.results import Result
from aavalid.model.series import Segment
from aavalid.model.settings import MIN_SEGMENT_IDS, MetricSettings
from aavalid.model.splits import Comparison, Split
from aavalid.stats.arrays import Counts
from aavalid.stats.experiments.balance import pearson_p_value
from aavalid.stats.experiments.p_values import adjusted_p_values, holm_p_values
from aavalid.stats.experiments.redrawing import RealArms, Redrawn, redraw
from aavalid.stats.limits import Verdict
from aavalid.stats.machine import thread_count


@dataclass(frozen=True)
class Scored:
    result: Result
    shuffles: Redrawn | None = None
    """Its test in the shuffles that the scorecard shares. A segment takes no part in those."""


def score(
    metrics: Sequence[MeasuredMetric],
    arms: RealArms,
    names: tuple[str, ...],
    plan: PlannedSplit,
    advance: Callable[[], None],
) -> dict[str, list[Scored]]:
    """By metric. `advance` is called as each is finished."""
    with ThreadPoolExecutor(thread_count()) as pool:
        judged = list(pool.map(partial(_judge, arms=arms, names=names, plan=plan), metrics))
        arms, ordered = lined_up(arms, metrics)
        contrasts = {
            metric.name: Contrast.of(metric.data, metric.settings, arms, metric.units)
            for metric, each in zip(ordered, judged, strict=True)
            if any(result.ids is not None and not result.segment for result, _ in each)
        }
        tests = {name: contrast.test for name, contrast in contrasts.items() if contrast.test}
        replicates = min(metric.settings.planned_simulations for metric in metrics)
        seed = (metrics[0].settings.seed, SHUFFLE_STREAM)
        shared = dict(zip(tests, redraw(list(tests.values()), arms, replicates, seed) if tests else (), strict=True))

        def observe(metric: MeasuredMetric, verdicts: list[Judged]) -> list[Scored]:
            whole, shuffles = contrasts.get(metric.name), shared.get(metric.name)
            found = [_observed(each, whole, shuffles, names, replicates) for each in verdicts]
            advance()
            return found

        return dict(zip((metric.name for metric in metrics), pool.map(observe, metrics, judged), strict=True))


def with_adjusted_p_values(scored: Sequence[Scored]) -> list[Result]:
    """Adjusts for the whole scorecard, without its segments.

    Shared shuffles show how the metrics are related. A sampled experiment has none, so it gets Holm's method.
    """
    results = [each.result for each in scored]
    family = {
        place: result.observed
        for place, result in enumerate(results)
        if result.observed and result.observed.randomisation_p_value is not None and not result.segment
    }
    own = np.array([observed.p_value for observed in family.values()])
    by_chance = np.array([observed.randomisation_p_value for observed in family.values()])
    shared = [shuffles for place in family if (shuffles := scored[place].shuffles)]
    adjusted = adjusted_p_values(own, by_chance, shared) if shared else holm_p_values(by_chance)
    for place, p_value in zip(family, adjusted.tolist(), strict=True):
        results[place] = replace(results[place], observed=replace(family[place], adjusted_p_value=p_value))
    return results


def failed_results(metric: FailedMetric, plan: PlannedSplit) -> list[Result]:
    results = checks.failed(metric.name, metric.settings.changed({"splits": plan.split.label}), metric.reason)
    verdict: Verdict = "untestable" if metric.is_early else "error"
    return [replace(result, verdict=verdict, settings=metric.settings.written()) for result in results]


def no_value_in_arm(name: str, settings: MetricSettings, arm: str) -> FailedMetric:
    return FailedMetric(name, settings, f"no ID of the arm {arm!r} has a value", is_early=True)


def any_rates(scored: Sequence[Scored]) -> tuple[float | None, float | None]:
    """The share of shuffles in which any result is significant, and in which any is significantly higher."""
    calls = np.array([each.shuffles.calls for each in scored if each.shuffles])
    if not len(calls):
        return None, None
    return float((calls != 0).any(axis=0).mean()), float((calls > 0).any(axis=0).mean())


class Judged(NamedTuple):
    """A verdict on a metric's pooled arms."""

    result: Result
    simulated: Comparison
    """The arms' exact shares. The result's key has them rounded."""


def _judge(metric: MeasuredMetric, arms: RealArms, names: tuple[str, ...], plan: PlannedSplit) -> list[Judged]:
    codes, settings = arms.codes[metric.units], metric.settings
    sizes = np.bincount(codes, minlength=arms.count)
    if not sizes.all():
        early = no_value_in_arm(metric.name, settings, names[sizes.argmin()])
        return [Judged(result, result.key.comparison) for result in failed_results(early, plan)]
    judged = at_own_sizes(metric.name, metric.data, settings, sizes, plan)
    for segment, data, members in segment_data(metric.data):
        own = np.bincount(codes[members], minlength=arms.count)
        # A segment is judged at the split of the whole, unless its own arms are plainly divided otherwise.
        if own.all() and own.sum() >= MIN_SEGMENT_IDS and pearson_p_value(own, sizes / sizes.sum()) < ONE_LOOK:
            alone = iter(at_own_sizes(metric.name, data, settings, own, plan))
            judged = [
                _as_segment(next(alone), segment) if each.result.key.segment == segment else each for each in judged
            ]
    return judged


def at_own_sizes(
    name: str, data: MetricData, settings: MetricSettings, sizes: Counts, plan: PlannedSplit
) -> list[Judged]:
    """Runs the A/A tests at the arms' real shares. Results are labelled with the planned split if the sizes fit it."""
    fits = plan.p_value(sizes) >= ONE_LOOK
    # A balanced design that lost a few units is still divided as planned, or its pairs would not be split.
    shares = plan.shares if fits and not settings.design.is_independent else sizes / sizes.sum()
    simulated, shown = Split.of((100 * shares).tolist()), plan.split if fits else _rounded(sizes)
    judged = []
    for result in checks.analyse(name, data, settings.model_copy(update={"splits": (simulated,)})):
        key = replace(result.key, comparison=Comparison(shown, result.key.comparison.arm))
        judged.append(Judged(replace(result, key=key, settings=settings.written()), result.key.comparison))
    return judged


def _as_segment(judged: Judged, segment: Segment) -> Judged:
    return judged._replace(result=replace(judged.result, key=replace(judged.result.key, segment=segment)))


def _observed(
    judged: Judged, whole: Contrast | None, shared: list[Redrawn] | None, names: tuple[str, ...], replicates: int
) -> Scored:
    result = judged.result
    if whole is None or result.verdict == "error":
        return Scored(result)
    segment, treatment = result.key.segment, result.key.comparison.arm
    shuffles = shared[treatment - 1] if shared and not segment else None
    try:
        contrast = whole.segment(segment.column, segment.level) if segment else whole
        observed = contrast.held_to_shuffles(contrast.observe(treatment, names), treatment, shuffles, replicates)
        if contrast.arms_differ:
            alone = contrast.control_alone(judged.simulated, result.analysis.size or len(contrast.units))
            observed = observed if alone.verdict == result.verdict else replace(observed, control_alone=alone)
    except DataError as error:
        blank, *_ = checks.failed(result.catalog_metric, whole.metric.settings, str(error))
        return Scored(replace(blank, key=result.key))
    return Scored(replace(result, observed=observed), shuffles)


def _rounded(sizes: Counts) -> Split:
    """To two significant figures, with the largest arm taking the rest."""
    shares = np.array([float(f"{100 * size / sizes.sum():.2g}") for size in sizes])
    shares[sizes.argmax()] += 100 - shares.sum()
    return Split.of(shares.tolist())
