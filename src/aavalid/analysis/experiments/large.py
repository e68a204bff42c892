"""The scorecard of an experiment that is too large to read: A/A tests on a sample, and results from all its IDs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from aavalid.analysis.experiments.measured import FailedMetric
from aavalid.analysis.experiments.observing import shown_level, with_chance, with_estimates
from aavalid.analysis.experiments.sample_ratio import PlannedSplit
from aavalid.analysis.experiments.scorecard import Scored, at_own_sizes, failed_results, no_value_in_arm
from aavalid.analysis.ordering import aligned
from aavalid.analysis.prepared import PreparedMetric
from aavalid.analysis.sums_test import SumsTest
from aavalid.errors import DataError
from aavalid.model.enrolment import Enrolment
from aavalid.model.metric_data import MetricData
from aavalid.model.observed import Observed
from aavalid.model.results import Result
from aavalid.model.settings import MetricSettings
from aavalid.sources.sampling.arm_moments import ArmMoments, Variables
from aavalid.stats.arrays import Floats
from aavalid.stats.designs.base import Allocation
from aavalid.stats.designs.sampled import coin
from aavalid.stats.engine.seeds import Batch
from aavalid.stats.experiments.p_values import share_as_extreme
from aavalid.stats.measurements import LAST
from aavalid.stats.methods.base import Estimates
from aavalid.stats.methods.means import MeanTest, ProportionTest
from aavalid.stats.sample import Covariate, Sample

_ON_MOMENTS = (MeanTest, ProportionTest, SumsTest)
"""The tests that read only means, variances and covariances. Their subclasses read more."""


@dataclass(frozen=True)
class SummedMetric:
    name: str
    settings: MetricSettings
    data: MetricData
    """A weighted sample of all arms together."""
    moments: list[list[ArmMoments]]
    """Of all the IDs, by arm and then look, with control first."""


@dataclass(frozen=True)
class LargeExperiment:
    enrolment: Enrolment
    """Covers all the IDs. Each row is a group of them, with its count."""
    metrics: Sequence[SummedMetric | FailedMetric]
    stride: int
    """Its other problems are looked for in one ID in this many."""


def variables_of(data: MetricData, settings: MetricSettings) -> Variables:
    """What the warehouse must add up for the metric's result. A percentile cap is that of the sample."""
    metric = _prepared(data, settings)
    rows = metric.measurements
    if metric.untestable_reason or _why_not_from_sums(metric):
        return Variables(settings, rows.caps, {0: rows.bounds[LAST]}, np.zeros(0))
    sample = rows.unadjusted(rows.raw, rows.bounds[LAST])
    columns = [*rows.caps.columns(sample), *(covariate.values for covariate in sample.covariates)]
    columns += [metric.observed.values] if rows.takes_logs else []
    bounds = {rows.look_days[LAST] - day: each for day, each in zip(rows.look_days, rows.bounds, strict=True)}
    return Variables(settings, rows.caps, bounds, np.average(columns, axis=1, weights=sample.counts))


def score_summed(metric: SummedMetric, names: tuple[str, ...], plan: PlannedSplit) -> list[Scored]:
    """Each metric has a sample of its own, so the results share no shuffles."""
    try:
        results = _results(metric, names, plan)
    except DataError as error:
        results = failed_results(FailedMetric(metric.name, metric.settings, str(error)), plan)
    return [Scored(result) for result in results]


def _prepared(data: MetricData, settings: MetricSettings) -> PreparedMetric:
    return PreparedMetric(data, settings, aligned(data, settings))


def _why_not_from_sums(metric: PreparedMetric) -> str | None:
    if type(metric.test) not in _ON_MOMENTS:
        return metric.settings.method.title
    return "a covariate with levels" if any(each.levels for each in metric.rows.raw.covariates) else None


def _results(summed: SummedMetric, names: tuple[str, ...], plan: PlannedSplit) -> list[Result]:
    sizes = np.array([arm[LAST].ids for arm in summed.moments])
    if not sizes.all():
        return failed_results(no_value_in_arm(summed.name, summed.settings, names[sizes.argmin()]), plan)
    if any(np.isnan(look.means).any() for arm in summed.moments for look in arm):
        raise DataError("log1p needs values above -1, but some are not; set `lower_cap: 0`, or leave out the transform")
    metric, results = _prepared(summed.data, summed.settings), []
    for result, comparison in at_own_sizes(summed.name, summed.data, summed.settings, sizes, plan):
        arm = comparison.arm
        observed = Observed(
            control=names[0], treatment=names[arm], control_ids=int(sizes[0]), treatment_ids=int(sizes[arm])
        )
        if result.verdict == "error":
            results.append(result)
        elif metric.untestable_reason:
            results.append(replace(result, observed=observed))
        elif what := _why_not_from_sums(metric):
            reason = f"{what} needs more than each arm's sums, so a sampled experiment gives only this metric's verdict"
            results.append(replace(result, observed=observed, reason=reason))
        else:
            results.append(replace(result, observed=_observed(observed, metric, summed.moments, arm, result)))
    return results


def _observed(
    counted: Observed, metric: PreparedMetric, moments: list[list[ArmMoments]], arm: int, result: Result
) -> Observed:
    """The verdict's A/A tests stand in for shuffles: they divide the same pooled IDs, in the same shares."""
    control, treatment = (_level(moments[each][LAST], metric) for each in (0, arm))
    arms = [moments[0], moments[arm], *(each for place, each in enumerate(moments) if place not in (0, arm))]
    observed = replace(counted, control_level=control, treatment_level=treatment)
    observed = with_estimates(observed, metric, _estimates(metric, arms))
    if observed.p_value is None or result.p_values is None:
        return observed
    as_extreme = share_as_extreme(observed.p_value, result.p_values, result.simulations or len(result.p_values))
    return with_chance(observed, as_extreme, metric.settings.alpha)


def _level(moments: ArmMoments, metric: PreparedMetric) -> float | None:
    value = moments.means[-1 if metric.measurements.takes_logs else 0]
    denominator = moments.means[1] if metric.settings.is_ratio else 1
    return shown_level(float(value / denominator), moments.ids) if denominator else None


@np.errstate(divide="ignore", invalid="ignore")
def _estimates(metric: PreparedMetric, arms: list[list[ArmMoments]]) -> Estimates:
    """Compares the second arm with the first, by the same arithmetic as in an A/A test."""
    test = metric.test
    assert isinstance(test, MeanTest)
    # Under a design that doesn't enrol everyone, a test fits its covariates to the sums that it is given.
    design = coin(test.data.units, Allocation((0.25, 0.25), 0.5))

    def sums(moments: ArmMoments) -> Floats:
        sample = test.data.adjusted(_with_moments(moments, test.data.raw), LAST)
        return np.array([moments.ids, *(column @ sample.counts for column in test.columns(sample, test.refit(design)))])

    table = np.array([[sums(look) for look in arm] for arm in arms]).swapaxes(1, 2)[..., None]
    return test.from_sums(table, design, Batch(1, (0,))).estimates(0.0, metric.settings.effect)


def _with_moments(moments: ArmMoments, like: Sample) -> Sample:
    """A few weighted rows that have the arm's moments: one at the means, and two along each principal axis."""
    scales = np.sqrt(np.maximum(moments.products.diagonal(), 0))
    spreads, axes = np.linalg.eigh(moments.products / np.outer(*[np.where(scales > 0, scales, 1)] * 2))
    steps = scales[:, None] * axes * np.sqrt(np.maximum(spreads, 0) / 2)
    values, *others = moments.means[:, None] + np.hstack([np.zeros((len(steps), 1)), steps, -steps])
    counts = np.array([moments.ids - 2 * len(steps), *[1] * (2 * len(steps))])
    denominators = None if like.denominators is None else others.pop(0)
    return Sample(values, counts, denominators, covariates=tuple(map(Covariate, others[: len(like.covariates)])))
