"""Puts an experiment's units in one order for all its metrics, so that they can share their shuffles."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aavalid.analysis.experiments.measured import MeasuredMetric
from aavalid.analysis.experiments.sample_ratio import are_unbalanced
from aavalid.analysis.ordering import stratum_codes
from aavalid.errors import DataError
from aavalid.model.metric_data import Factor, MetricData
from aavalid.stats.arrays import Counts, Floats, Positions
from aavalid.stats.experiments.redrawing import RealArms


def unit_strata(arms: Factor, metrics: Sequence[MeasuredMetric]) -> Counts | None:
    """The strata within which the arms were balanced, if a metric declares any. Units that it lacks form their own."""
    metric = max((each for each in metrics if each.settings.strata), key=lambda each: len(each.units), default=None)
    if metric is None:
        return None
    codes = stratum_codes(metric.data, metric.settings.strata)
    sizes, controls = np.bincount(codes), np.bincount(codes, arms.codes[metric.units] == 0)
    share = controls.sum() / sizes.sum()
    if are_unbalanced(controls - share * sizes, sizes * share * (1 - share)):
        raise DataError(
            f"the arms are not balanced within {' and '.join(metric.settings.strata)}, as `strata` says that they "
            "are; leave out `strata`, or if those groups were randomised whole, make the group the ID"
        )
    strata = np.full(len(arms.codes), codes.max() + 1)
    strata[metric.units] = codes
    return strata


def lined_up(arms: RealArms, metrics: Sequence[MeasuredMetric]) -> tuple[RealArms, list[MeasuredMetric]]:
    """Sorts the units by their values, so that neither the IDs nor the order of the rows can change a result."""
    blend, first_days = np.zeros(len(arms.codes)), np.zeros(len(arms.codes))
    columns = [(metric.units, column) for metric in metrics for column in _columns(metric.data)]
    for position, (units, column) in enumerate(columns):
        blend[units] += (1 + column / (np.abs(column).max() or 1)) * math.sqrt(2 + position)
    for metric in metrics:
        if activity := metric.data.activity:  # The kernel skips the early looks of units that all enter late.
            first_days[metric.units] = activity.days[np.flatnonzero(np.diff(activity.rows, prepend=-1))]
    order = np.lexsort([arms.codes, blend, first_days, *(() if arms.strata is None else [arms.strata])])
    places = np.argsort(order)
    clusters = None
    if arms.clusters is not None:
        _, firsts, codes = np.unique(arms.clusters[order], return_index=True, return_inverse=True)
        clusters = firsts[codes]
    strata = None if arms.strata is None else arms.strata[order]
    ordered_arms = replace(arms, codes=arms.codes[order], clusters=clusters, strata=strata)
    return ordered_arms, [_in_order(metric, order, places) for metric in metrics]


def _columns(data: MetricData) -> list[Floats]:
    """Whatever a test may read of each row."""
    columns: list[NDArray[Any] | None] = [data.values, data.denominators, data.event_squares]
    columns += [each.codes.astype(float) if isinstance(each, Factor) else each for each in data.covariates.values()]
    if activity := data.activity:
        columns.append(np.bincount(activity.rows, np.sqrt(activity.days + 2) * (1 + activity.values), len(data.values)))
    if events := data.events:
        columns.append(np.bincount(events.rows, np.arcsinh(events.values), len(data.values)))
    return [column for column in columns if column is not None]


def _in_order(metric: MeasuredMetric, order: Positions, places: Positions) -> MeasuredMetric:
    row_of_unit = np.full(len(order), -1)
    row_of_unit[metric.units] = np.arange(len(metric.units))
    rows = row_of_unit[order][row_of_unit[order] >= 0]
    segments = {name: segment.at(rows) for name, segment in metric.data.segments.items()}
    data = replace(metric.data.at(rows), segments=segments)
    return MeasuredMetric(metric.name, metric.settings, data, places[metric.units[rows]])
