"""Sorts a metric's IDs, so that row order can't affect a result."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aavalid.errors import DataError
from aavalid.model.metric_data import Factor, MetricData
from aavalid.model.settings import MetricSettings
from aavalid.stats.arrays import Counts, Flags, Floats, Positions
from aavalid.stats.measurements import EventValues, Growth, Measurements
from aavalid.stats.sample import Covariate, Sample, collapse, distinct_rows

# Cubes of anything between these, summed over billions of IDs, stay within float64.
_MAGNITUDES = (1e-90, 1e90)
_MIXERS = np.array([0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)  # SplitMix64's


def ordered(data: MetricData, settings: MetricSettings, members: Flags | None = None) -> Measurements:
    """Caps and looks are not applied yet. `members` marks a segment's rows, if it is to be simulated among all."""
    strata = stratum_codes(data, settings.strata) if settings.strata else None
    data = replace(data, activity=data.activity if settings.looks else None)
    sample = _sample(data, settings)
    columns = [sample.values, sample.denominators, sample.event_squares, *(each.values for each in sample.covariates)]
    numbers = [column for column in columns if column is not None]
    for column in numbers:
        largest = max(column.max(), -column.min())
        if largest and not _MAGNITUDES[0] < largest < _MAGNITUDES[1]:
            raise DataError(f"the largest value is {largest:.3g}; rescale it to between 1e-90 and 1e90")
    # Sorting by these keys groups units that have zeros in the same columns, and the kernel skips such blocks.
    widest = max((each for each in sample.covariates if each.levels), key=lambda each: each.levels, default=None)
    optional = (strata, members, widest.values if widest else None, _active_days(data), sample.strides)
    keys = [key for key in optional if key is not None]
    identity = [*numbers, *(key.astype(float) for key in keys), *_history_digests(data)]
    if not settings.design.collapses_equal_rows and not data.is_sampled:
        rows, counts = distinct_rows(identity, data.counts)
        rows, counts = np.repeat(rows, counts), np.ones(counts.sum(), np.int64)
    elif len(identity) == 1:
        return Measurements(Sample(*collapse(data.values, data.counts)))
    else:
        rows, counts = distinct_rows(identity, data.counts)
    if keys:
        order = np.lexsort([key[rows] for key in reversed(keys)])
        rows, counts = rows[order], counts[order]
    if sample.strides is not None:
        counts = _calibrated(counts, sample.strides[rows], data.ids)
    return Measurements(
        replace(sample.at(rows), counts=counts),
        strata=None if strata is None else strata[rows],
        members=None if members is None else members[rows],
        growth=_growth(data, rows, settings),
        events=_events(data, rows, settings),
    )


def aligned(data: MetricData, settings: MetricSettings) -> Measurements:
    """The rows in the data's own order, for metrics that share their assignments. Nothing is sorted or merged."""
    rows = np.arange(len(data.values))
    growth = _growth(data, rows, settings) if settings.looks else None
    return Measurements(_sample(data, settings), growth=growth, events=_events(data, rows, settings))


def stratum_codes(data: MetricData, names: Sequence[str]) -> Counts:
    """A code from 0 for each combination of the columns' levels."""
    codes = np.zeros(len(data.values), np.int64)
    for factor in (data.strata[name] for name in names):
        codes = np.unique(codes * len(factor.levels) + factor.codes, return_inverse=True)[1]
    return codes


def _sample(data: MetricData, settings: MetricSettings) -> Sample:
    return Sample(
        data.values,
        np.broadcast_to(np.int64(1), len(data.values)) if data.counts is None else data.counts,
        data.denominators,
        data.event_squares if settings.needs_event_squares else None,
        _covariates(data, settings),
        # A small segment of a sample may have been sent whole.
        strides=data.counts if data.is_sampled and data.ids > len(data.values) else None,
    )


def _calibrated(counts: Counts, strides: Counts, ids: int) -> Counts:
    """A sample's weights, changed to add up to the true number of IDs. Rows that were all kept don't change."""
    uncertainty = np.cumsum(counts * (strides - 1.0))
    if not uncertainty[-1]:
        return counts
    added = np.diff(np.rint(uncertainty / uncertainty[-1] * (ids - counts.sum())), prepend=0)
    return np.asarray(np.maximum(1, counts + added), np.int64)


def _events(data: MetricData, rows: Positions, settings: MetricSettings) -> EventValues | None:
    if data.events is None:
        return None
    events = data.events.at(rows)
    return EventValues(events.rows, events.values, events.days if settings.looks else None)


def _covariates(data: MetricData, settings: MetricSettings) -> tuple[Covariate, ...]:
    columns = [data.strata.get(name) or data.pre_experiment[name] for name in settings.covariate_names]
    covariates = [
        Covariate(column.codes.astype(float), len(column.levels)) if isinstance(column, Factor) else Covariate(column)
        for column in columns
    ]
    if settings.method.needs_strata:
        codes = stratum_codes(data, settings.strata)
        covariates.append(Covariate(codes.astype(float), int(codes.max()) + 1))
    return tuple(covariates)


def _active_days(data: MetricData) -> Floats | None:
    """Each ID's active days as the binary digits of a fraction, with the first day most significant."""
    activity = data.activity
    if activity is None:
        return None
    return np.asarray(np.bincount(activity.rows, np.ldexp(0.5, -activity.days), len(data.values)), float)


def _history_digests(data: MetricData) -> list[Floats]:
    """Hashes that tell apart IDs with equal totals but different days or events."""
    histories: list[tuple[Positions, list[NDArray[Any] | None]]] = []
    if activity := data.activity:
        histories.append((activity.rows, [activity.days, activity.values, activity.denominators]))
    if events := data.events:
        histories.append((events.rows, [events.days if activity else None, events.values]))
    return [_digest(rows, columns, len(data.values)) for rows, columns in histories]


def _digest(rows: Positions, columns: Sequence[NDArray[Any] | None], count: int) -> Floats:
    mixed = np.zeros(len(rows), np.uint64)
    for column in (column for column in columns if column is not None):
        mixed += (column + 0.0).view(np.uint64) + _MIXERS[0]
        for mixer in _MIXERS:
            mixed ^= mixed >> np.uint64(31)
            mixed *= mixer
    totals = np.append(np.uint64(0), mixed.cumsum())[np.searchsorted(rows, np.arange(count + 1))]
    return np.asarray((np.diff(totals) >> np.uint64(11)) * 2.0**-53)


def _growth(data: MetricData, rows: Positions, settings: MetricSettings) -> Growth | None:
    if data.activity is None:
        return None
    activity = data.activity.at(rows)
    squares = activity.event_squares if settings.needs_event_squares else None
    so_far = Sample(activity.values, np.broadcast_to(np.int64(1), len(activity.days)), activity.denominators, squares)
    return Growth(np.searchsorted(activity.rows, np.arange(len(rows) + 1)), activity.days, so_far)
