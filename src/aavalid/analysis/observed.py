"""A real experiment's own result, beside the A/A tests of its pooled arms."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from aavalid.analysis.judging import rates, simulate
from aavalid.analysis.ordering import stratum_codes
from aavalid.analysis.prepared import PreparedMetric
from aavalid.errors import DataError
from aavalid.model.metric_data import Factor, MetricData
from aavalid.model.results import Observed, Rates
from aavalid.model.settings import MetricSettings
from aavalid.model.splits import Comparison, Split
from aavalid.stats.arrays import Floats
from aavalid.stats.designs.listed import Actual
from aavalid.stats.engine.seeds import Batch
from aavalid.stats.measurements import LAST
from aavalid.stats.methods.base import Replicates
from aavalid.stats.rules.base import Rule, RuleOptions
from aavalid.stats.simulation import Simulation

_CLEARLY_DIFFERENT = 0.001
_LEFTOVER = 0.9  # Of a unit: a balanced stratum is off its share by less than one.
_MOST_IMBALANCE = 0.25  # Of the variance that coins would give. A few dropouts stay far below it.
_TIE = 1e-9  # The same assignment's p-value, from sums that were added in another order


def planned_splits(data: MetricData, settings: MetricSettings) -> tuple[Split, ...]:
    arms = data.arms
    assert arms is not None
    _refuse_unbalanced(data, arms, settings)
    count = len(arms.levels)
    if "splits" not in settings.model_fields_set:
        return (Split.of([math.floor(10_000 / count) / 100] * count),)
    if wrong := [split for split in settings.splits if len(split.shares) != count]:
        raise DataError(
            f"the split {wrong[0].label} has {len(wrong[0].shares)} arms, but the data has {count}; "
            f"give a share for each of {', '.join(arms.levels)}, in that order"
        )
    return settings.splits


def _refuse_unbalanced(data: MetricData, arms: Factor, settings: MetricSettings) -> None:
    """Arms that the declared design could not have given would make the randomisation p-value meaningless."""
    if not settings.strata:
        return
    strata = stratum_codes(data, settings.strata)
    sizes, controls = np.bincount(strata), np.bincount(strata, arms.codes == 0)
    share = controls.sum() / sizes.sum()
    if _are_unbalanced(controls - share * sizes, sizes * share * (1 - share)):
        raise DataError(
            f"the arms are not balanced within {' and '.join(settings.strata)}, as `strata` says that they are; "
            "leave out `strata`, or if those groups were randomised whole, make the group the ID"
        )


def observe(metric: PreparedMetric, comparison: Comparison, simulation: Simulation | None, is_whole: bool) -> Observed:
    """`simulation` gave the verdict. A segment's sample ratio is not tested, or many segments would raise alarms."""
    arms = metric.data.arms
    assert arms is not None
    sizes = np.bincount(arms.codes, metric.data.counts, len(arms.levels)).astype(float)
    assigned = sizes + (arms.dropped_ids or 0)
    is_one_lot = not metric.settings.design.is_independent and not metric.settings.strata
    is_impossible = is_whole and is_one_lot and _is_off_share(assigned, comparison.split)
    observed = Observed(
        control=arms.levels[0],
        treatment=arms.levels[comparison.arm],
        control_ids=int(sizes[0]),
        treatment_ids=int(sizes[comparison.arm]),
        sample_ratio_p_value=0.0 if is_impossible else _sample_ratio(assigned, comparison.split) if is_whole else None,
    )
    if simulation is None:
        return observed
    observed = _with_own_result(observed, metric, comparison)
    if is_impossible:
        return observed
    return replace(
        observed,
        randomisation_p_value=_randomisation_p_value(observed, metric, comparison, simulation),
        control_alone=_control_alone(metric, comparison, simulation) if _do_arms_differ(metric) else None,
    )


def _randomisation_p_value(
    observed: Observed, metric: PreparedMetric, comparison: Comparison, simulation: Simulation
) -> float | None:
    """Among control and this treatment alone: the null says nothing of the other arms' IDs."""
    arms, has_other_arms = metric.data.arms, len(comparison.split.shares) > 2
    assert arms is not None
    if has_other_arms and observed.p_value is not None:
        rows = np.flatnonzero(np.isin(arms.codes, (0, comparison.arm)))
        pair = Factor((arms.codes[rows] > 0).astype(np.int32), (observed.control, observed.treatment))
        metric = PreparedMetric.of(replace(metric.data.at(rows), arms=pair), metric.settings)
        comparison = Comparison(Split((comparison.control, comparison.treatment)))
        observed = _with_own_result(observed, metric, comparison)
    if observed.p_value is None:
        return None
    experiment = metric.experiment(comparison, metric.ids)
    own = simulate(metric, experiment) if has_other_arms or metric.settings.size else simulation
    as_extreme = int((own.p_values <= observed.p_value * (1 + _TIE)).sum())
    itself = 0 if experiment.design.exhaustive and as_extreme else 1  # An enumeration has the real assignment already.
    return (as_extreme + itself) / (own.judgement.simulations + itself)


def _actual(metric: PreparedMetric, arm: int) -> Replicates:
    assert metric.data.arms is not None
    by_arm = metric.grouped(metric.data.arms.codes.astype(np.int64))
    return by_arm.test.simulate(Actual(by_arm.measurements.units, arm), Batch(1, (0,)))


def _do_arms_differ(metric: PreparedMetric) -> bool:
    """Any arm from control, by a plain test of the difference. A lift's or a sequential p-value is far blunter."""
    assert metric.data.arms is not None
    plain, arms = Rule(RuleOptions(_CLEARLY_DIFFERENT)), np.unique(metric.data.arms.codes)
    return any(plain.p_values(_actual(metric, arm).estimates())[LAST, 0] < _CLEARLY_DIFFERENT for arm in arms[arms > 0])


def _with_own_result(observed: Observed, metric: PreparedMetric, comparison: Comparison) -> Observed:
    """At the look with the least p-value, which is the one that A/A tests are compared by."""
    estimates = _actual(metric, comparison.arm).estimates(0.0, metric.settings.effect)
    p_values = metric.rule.p_values(metric.rule.shown(estimates))[:, 0]
    look = len(p_values) - 1 - int(np.nan_to_num(p_values[::-1], nan=np.inf).argmin())  # The latest of equals
    difference, p_value = float(estimates.differences[look, 0]), float(p_values[look])
    return replace(
        observed,
        difference=difference if math.isfinite(difference) else None,
        p_value=None if math.isnan(p_value) else p_value,
        day=metric.measurements.look_days[look] + 1 if metric.settings.looks else None,
    )


def _expected(sizes: Floats, split: Split) -> Floats:
    return np.asarray(sizes.sum() * np.divide(split.shares, sum(split.shares)))


def _sample_ratio(sizes: Floats, split: Split) -> float:
    """Pearson's test of all the arms' sizes against their planned shares."""
    expected = _expected(sizes, split)
    return float(special.chdtrc(len(sizes) - 1, ((sizes - expected) ** 2 / expected).sum()))


def _is_off_share(sizes: Floats, split: Split) -> bool:
    expected = _expected(sizes, split)
    return _are_unbalanced(sizes - expected, expected * (1 - expected / sizes.sum()))


def _are_unbalanced(gaps: Floats, variances_under_coins: Floats) -> bool:
    return bool((gaps[np.abs(gaps) > _LEFTOVER] ** 2).sum() > _MOST_IMBALANCE * variances_under_coins.sum())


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
