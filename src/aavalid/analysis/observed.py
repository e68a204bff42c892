"""A real experiment's own result, beside the A/A tests of its pooled arms."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from aavalid.analysis.judging import rates, simulate
from aavalid.analysis.prepared import PreparedMetric
from aavalid.errors import DataError
from aavalid.model.metric_data import Factor
from aavalid.model.results import Observed, Rates
from aavalid.model.settings import MetricSettings
from aavalid.model.splits import Comparison, Split
from aavalid.stats.arrays import Floats
from aavalid.stats.designs.listed import Actual
from aavalid.stats.engine.seeds import Batch
from aavalid.stats.measurements import LAST
from aavalid.stats.simulation import Simulation

_CLEARLY_DIFFERENT = 0.001
_TIE = 1e-9  # The same assignment's p-value, from sums that were added in another order


def planned_splits(arms: Factor, settings: MetricSettings) -> tuple[Split, ...]:
    count = len(arms.levels)
    if "splits" not in settings.model_fields_set:
        return (Split.of([math.floor(10_000 / count) / 100] * count),)
    if wrong := [split for split in settings.splits if len(split.shares) != count]:
        raise DataError(
            f"the split {wrong[0].label} has {len(wrong[0].shares)} arms, but the data has {count}; "
            f"give a share for each of {', '.join(arms.levels)}, in that order"
        )
    return settings.splits


def observe(metric: PreparedMetric, comparison: Comparison, simulation: Simulation | None, is_whole: bool) -> Observed:
    """`simulation` gave the verdict. A segment's sample ratio is not tested, or many segments would raise alarms."""
    arms = metric.data.arms
    assert arms is not None
    sizes = np.bincount(arms.codes, metric.data.counts, len(arms.levels)).astype(float)
    observed = Observed(
        control=arms.levels[0],
        treatment=arms.levels[comparison.arm],
        control_ids=int(sizes[0]),
        treatment_ids=int(sizes[comparison.arm]),
        sample_ratio_p_value=_sample_ratio(sizes + (arms.dropped_ids or 0), comparison.split) if is_whole else None,
    )
    if simulation is None:
        return observed
    by_arm = metric.grouped(arms.codes.astype(np.int64))
    actual = by_arm.test.simulate(Actual(by_arm.measurements.units, comparison.arm), Batch(1, (0,)))
    estimates = actual.estimates(0.0, metric.settings.effect)
    difference, p_value = float(estimates.differences[LAST, 0]), float(metric.rule.decide(estimates).p_values[0])
    observed = replace(observed, difference=difference if math.isfinite(difference) else None)
    if math.isnan(p_value):
        return observed
    own = simulate(metric, metric.experiment(comparison, metric.ids)) if metric.settings.size else simulation
    as_extreme = int((own.p_values <= p_value * (1 + _TIE)).sum())
    return replace(
        observed,
        p_value=p_value,
        randomisation_p_value=(as_extreme + 1) / (own.judgement.simulations + 1),
        control_alone=_control_alone(metric, comparison, simulation) if p_value < _CLEARLY_DIFFERENT else None,
    )


def _sample_ratio(sizes: Floats, split: Split) -> float:
    """Pearson's test of all the arms' sizes against their planned shares."""
    expected = sizes.sum() * np.divide(split.shares, sum(split.shares))
    return float(special.chdtrc(len(sizes) - 1, ((sizes - expected) ** 2 / expected).sum()))


def _control_alone(metric: PreparedMetric, comparison: Comparison, pooled: Simulation) -> Rates | None:
    """At the experiment's size, if pooling the arms changes the verdict."""
    assert metric.data.arms is not None
    alone, found = (
        PreparedMetric.of(metric.data.within(metric.data.arms, 0), metric.settings),
        Rates(verdict="untestable", simulations=0),
    )
    if not alone.untestable_reason:
        found = rates(simulate(alone, alone.experiment(comparison, metric.planned_size(comparison))).judgement)
    return None if found.verdict == pooled.judgement.verdict else found
