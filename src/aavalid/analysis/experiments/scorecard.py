"""An experiment's metrics: each one's verdict at the arms' own sizes, its real result, and all of them together."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from aavalid.analysis import checks
from aavalid.analysis.experiments.levels import ONE_LOOK
from aavalid.analysis.experiments.lineup import lined_up
from aavalid.analysis.experiments.measured import FailedMetric, MeasuredMetric
from aavalid.analysis.experiments.observing import SHUFFLE_STREAM, Contrast
from aavalid.analysis.experiments.sample_ratio import Plan
from aavalid.errors import DataError
from aavalid.model.observed import Observed
from aavalid.model.results import Result
from aavalid.model.splits import Comparison, Split
from aavalid.stats.arrays import Counts
from aavalid.stats.experiments.p_values import adjusted_p_values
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
    plan: Plan,
    advance: Callable[[], None],
) -> dict[str, list[Scored]]:
    """By metric. `advance` is called as each is finished."""
    with ThreadPoolExecutor(thread_count()) as pool:
        judged = list(pool.map(partial(_Judged.of, arms=arms, names=names, plan=plan), metrics))
        arms, ordered = lined_up(arms, metrics)
        contrasts = {
            metric.name: Contrast.of(metric.data, metric.settings, arms, metric.units)
            for metric, each in zip(ordered, judged, strict=True)
            if any(result.ids is not None and not result.segment for result in each.results)
        }
        tests = {name: contrast.test for name, contrast in contrasts.items() if contrast.test}
        replicates = min(metric.settings.planned_simulations for metric in metrics)
        seed = (metrics[0].settings.seed, SHUFFLE_STREAM)
        shared = dict(zip(tests, redraw(list(tests.values()), arms, replicates, seed) if tests else (), strict=True))

        def observe(metric: MeasuredMetric, each: _Judged) -> list[Scored]:
            found = each.observed(contrasts.get(metric.name), shared.get(metric.name), names, replicates)
            advance()
            return found

        scored = dict(zip((metric.name for metric in metrics), pool.map(observe, metrics, judged), strict=True))
    return _adjusted(scored)


def failed(metric: FailedMetric, plan: Plan) -> list[Result]:
    results = checks.failed(metric.name, metric.settings.changed({"splits": plan.split.label}), metric.reason)
    verdict: Verdict = "untestable" if metric.is_early else "error"
    return [replace(result, verdict=verdict, settings=metric.settings.written()) for result in results]


def any_rates(scored: Sequence[Scored]) -> tuple[float | None, float | None]:
    """The share of shuffles in which any result is significant, and in which any is significantly higher."""
    calls = np.array([each.shuffles.calls for each in scored if each.shuffles])
    if not len(calls):
        return None, None
    return float((calls != 0).any(axis=0).mean()), float((calls > 0).any(axis=0).mean())


@dataclass(frozen=True)
class _Judged:
    """A metric's verdicts on its pooled arms."""

    results: list[Result]
    split: Split
    """The one that was simulated."""

    @classmethod
    def of(cls, metric: MeasuredMetric, arms: RealArms, names: tuple[str, ...], plan: Plan) -> "_Judged":
        sizes, settings = np.bincount(arms.codes[metric.units], minlength=arms.count), metric.settings
        if not sizes.all():
            reason = f"no ID of the arm {names[sizes.argmin()]!r} has a value"
            return cls(failed(FailedMetric(metric.name, settings, reason, is_early=True), plan), plan.split)
        fits = plan.p_value(sizes) >= ONE_LOOK
        # A balanced design that lost a few units is still divided as planned, or pairs would not be split.
        shares = plan.shares if fits and not settings.design.is_independent else sizes / sizes.sum()
        split = Split.of((100 * shares).tolist())
        at_own_sizes = settings.model_copy(update={"splits": (split,)})
        results = checks.analyse(metric.name, metric.data, at_own_sizes)
        shown, written = plan.split if fits else _rounded(sizes), settings.written()
        keys = [replace(result.key, comparison=Comparison(shown, result.key.comparison.arm)) for result in results]
        return cls([replace(r, key=key, settings=written) for r, key in zip(results, keys, strict=True)], split)

    def observed(
        self, whole: Contrast | None, shared: list[Redrawn] | None, names: tuple[str, ...], replicates: int
    ) -> list[Scored]:
        scored = []
        for result in self.results:
            if whole is None or result.verdict == "error":
                scored.append(Scored(result))
                continue
            segment, treatment = result.key.segment, result.key.comparison.arm
            shuffles = shared[treatment - 1] if shared and not segment else None
            try:
                contrast = whole.segment(segment.column, segment.level) if segment else whole
                observed = contrast.observe(treatment, names)
                observed = contrast.held_to_shuffles(observed, treatment, shuffles, replicates)
                scored.append(
                    Scored(replace(result, observed=self._with_control(observed, contrast, result)), shuffles)
                )
            except DataError as error:
                scored.append(Scored(Result(key=result.key, verdict="error", reason=str(error))))
        return scored

    def _with_control(self, observed: Observed, contrast: Contrast, result: Result) -> Observed:
        if not contrast.arms_differ:
            return observed
        size = result.analysis.size or len(contrast.units)
        alone = contrast.control_alone(Comparison(self.split, result.key.comparison.arm), size)
        return observed if alone.verdict == result.verdict else replace(observed, control_alone=alone)


def _rounded(sizes: Counts) -> Split:
    """To two significant figures, with the largest arm taking the rest."""
    shares = np.array([float(f"{100 * size / sizes.sum():.2g}") for size in sizes])
    shares[sizes.argmax()] += 100 - shares.sum()
    return Split.of(shares.tolist())


def _adjusted(scored: dict[str, list[Scored]]) -> dict[str, list[Scored]]:
    family = [
        (name, place, each.shuffles, observed)
        for name, of_metric in scored.items()
        for place, each in enumerate(of_metric)
        if each.shuffles and (observed := each.result.observed) and observed.randomisation_p_value is not None
    ]
    if not family:
        return scored
    own = np.array([(observed.p_value, observed.randomisation_p_value) for *_, observed in family]).T
    adjusted = adjusted_p_values(own[0], own[1], [shuffles for _, _, shuffles, _ in family])
    for (name, place, shuffles, observed), p_value in zip(family, adjusted.tolist(), strict=True):
        result = replace(scored[name][place].result, observed=replace(observed, adjusted_p_value=p_value))
        scored[name][place] = Scored(result, shuffles)
    return scored
