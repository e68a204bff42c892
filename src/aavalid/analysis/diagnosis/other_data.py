"""Data that a metric may have on another night, or in a larger experiment."""

from dataclasses import replace

import numpy as np

from aavalid.analysis.prepared import PreparedMetric, Purpose
from aavalid.stats.arrays import Counts, Flags, Floats, Positions
from aavalid.stats.engine.seeds import generator
from aavalid.stats.measurements import LAST, EventValues, Growth, Measurements
from aavalid.stats.methods.quantiles import QuantileTest
from aavalid.stats.sample import Sample

# Both were chosen on the tuning windows of benchmarks/lasting.py.
REACH = 3.0  # How many times as far out as tonight's most extreme ID the next may lie
STRETCH = 2.0  # The same for the IDs at a percentile cap and beyond it
_TAIL_IDS, _MOST_TAIL_ROWS = 10, 100  # A tail is estimated from so many IDs, and drawn in at most so many steps.
_MOST_FRESH_VALUES = 1_000_000  # Among more, a few IDs more or fewer beyond a quantile no longer matter.


def with_heavier_tail(metric: PreparedMetric) -> PreparedMetric:
    """With one more ID like the most extreme, but further out. A percentile cap would hide it, so the cap moves too.

    Where there are refunds, another ID has one as large as the largest value.
    """
    raw, distances = metric.rows.raw, metric.rows.final.deviations()  # Before any cap or logs
    added = {int(np.abs(distances).argmax()): REACH}
    if has_refunds(raw) and (lowest := distances.min()) < 0:
        added.setdefault(int(distances.argmin()), distances.max() / -lowest)
    rows = np.array(sorted(added))
    places = rows + (distances[rows] > 0)  # Rows that were in order of value stay so.
    chosen, counts = np.insert(np.arange(len(distances)), places, rows), np.insert(raw.counts, places, 1)
    reaches = np.insert(np.where(_sets_cap(metric), STRETCH, 1.0), places, [added[row] for row in rows])
    return _stretched(metric, chosen, counts, reaches)


def has_refunds(sample: Sample) -> bool:
    return bool(sample.values.min() < 0 < sample.values.max())


def is_sparse(sample: Sample) -> bool:
    """Whether most IDs have a value of zero."""
    return bool(2 * sample.counts[sample.values == 0].sum() > sample.ids)


def with_longer_tail(copies: PreparedMetric, times: int) -> PreparedMetric:
    """More IDs reach further out than the data does. So the copies of the most extreme ID follow a Pareto tail.

    Its index is Hill's (1975) estimate from the most extreme IDs.
    """
    raw, distances = copies.rows.raw, copies.rows.final.deviations()
    row = int(np.abs(distances).argmax())
    top = np.sort(distances / distances[row])[::-1][:_TAIL_IDS]
    if raw.counts[row] > times or top[-1] <= 0:  # Values that repeat, such as 0s and 1s, have no tail to extend.
        return copies
    index, groups = np.log(top[:-1] / top[-1]).mean(), min(times, _MOST_TAIL_ROWS)
    chosen = np.insert(np.arange(len(distances)), row, np.full(groups - 1, row))
    counts, reaches = raw.counts[chosen], np.ones(len(chosen))
    counts[row : row + groups] = np.diff(np.arange(groups + 1) * times // groups)
    reaches[row : row + groups] = (groups / np.arange(1, groups + 1)[:: -int(np.sign(distances[row]))]) ** index
    return _stretched(copies, chosen, counts, reaches)


def at_size(metric: PreparedMetric, size: int) -> PreparedMetric | None:
    """A population of about that size to split, or None where resampling the data does as well.

    Resampling varies the number of rare events, or of IDs beyond a quantile, which hides how few there are.
    """
    if metric.settings.compares_means:
        return metric.copied(max(1, size // metric.ids))
    if isinstance(metric.test, QuantileTest) and metric.test.reads_gaps:
        return None  # The data's chance gaps would be real holes in a larger population.
    rows, raw = metric.rows, metric.rows.raw
    entries = len(rows.events.values) if rows.events else len(rows.growth.days) if rows.growth else metric.ids
    if metric.data.is_sampled or entries * size / metric.ids > _MOST_FRESH_VALUES:
        return None
    rng = generator(metric.seed(Purpose.SAFE_RANGE, size))
    chosen = np.searchsorted(np.cumsum(raw.counts), (np.arange(size) + 0.5) * raw.ids / size)
    ones = np.ones(size, np.int64)
    if rows.events:
        fresh = _taken(rows, chosen, ones, np.ones(size))
        assert fresh.events
        values = _spread_out(fresh.events.values, rows.events.values, raw.counts[rows.events.rows], rng)
        return _with_rows(metric, replace(fresh, events=replace(fresh.events, values=values)))
    old = raw.values[chosen]
    new = _spread_out(old, raw.values, raw.counts, rng)
    order = np.lexsort([new, chosen])
    factors = np.divide(new, old, out=np.ones(size), where=old != 0)
    return _with_rows(metric, _taken(rows, chosen, ones, factors[order]))


def _sets_cap(metric: PreparedMetric) -> Flags:
    """The rows beyond a percentile cap, and the next one, since a percentile lies between two values."""
    data = metric.measurements
    found = np.zeros(len(data.raw.counts), bool)
    for column, bounds in zip(data.caps.columns(data.raw), data.bounds[LAST], strict=False):
        for sign, share, bound in zip((-1, 1), data.caps.percentiles, bounds, strict=True):
            if share is not None and np.isfinite(bound):
                outward = sign * column
                found |= outward >= outward[outward <= sign * bound].max(initial=-np.inf)
    return found


def _spread_out(copies: Floats, values: Floats, counts: Counts, rng: np.random.Generator) -> Floats:
    """A copy of a value that occurs once falls anywhere up to halfway to its neighbours. Real ties stay."""
    distinct, places = np.unique(values, return_inverse=True)
    ranks = np.searchsorted(distinct, copies)
    shifts = rng.uniform(-0.5, 0.5, len(copies)) * (np.bincount(places, counts)[ranks] == 1)
    outer = np.pad(distinct, 1, "reflect", reflect_type="odd")
    return np.asarray(np.interp(ranks + 1 + shifts, np.arange(len(outer)), outer))


def _stretched(metric: PreparedMetric, chosen: Positions, counts: Counts, reaches: Floats) -> PreparedMetric:
    """The chosen rows, each so many times as far from the metric's level. Both sides of a ratio grow."""
    rows, factors = metric.rows, reaches
    if rows.raw.denominators is None:
        values, distances = rows.raw.values[chosen], rows.final.deviations()[chosen]
        factors = 1 + (reaches - 1) * np.divide(distances, values, out=np.zeros(len(chosen)), where=values != 0)
    return _with_rows(metric, _taken(rows, chosen, counts, factors))


def _with_rows(metric: PreparedMetric, rows: Measurements) -> PreparedMetric:
    """A segment keeps the caps of its whole metric."""
    bounds = metric.measurements.given_bounds
    return replace(metric, rows=replace(rows, given_bounds=bounds), population=None)


def _taken(rows: Measurements, chosen: Positions, counts: Counts, factors: Floats) -> Measurements:
    """The chosen rows, each multiplied by its factor."""
    growth, events = rows.growth, rows.events
    if growth:
        entries, owners, starts = _entries(growth.starts, chosen)
        growth = Growth(starts, growth.days[entries], _scaled(growth.so_far.at(entries), factors[owners]))
    if events:
        entries, owners, _ = _entries(np.searchsorted(events.rows, np.arange(len(rows.raw.counts) + 1)), chosen)
        events = EventValues(owners, events.values[entries], None if events.days is None else events.days[entries])
    return Measurements(
        replace(_scaled(rows.raw.at(chosen), factors), counts=counts),
        strata=None if rows.strata is None else rows.strata[chosen],
        growth=growth,
        events=events,
    )


def _entries(starts: Positions, chosen: Positions) -> tuple[Positions, Positions, Positions]:
    """The entries of the chosen rows in turn, the place in `chosen` of each one's row, and where each row's start."""
    lengths = np.diff(starts)[chosen]
    new_starts, owners = np.append(0, np.cumsum(lengths)), np.repeat(np.arange(len(chosen)), lengths)
    return np.arange(len(owners)) + (starts[chosen] - new_starts[:-1])[owners], owners, new_starts


def _scaled(sample: Sample, factors: Floats) -> Sample:
    denominators, squares = (None if x is None else x * factors for x in (sample.denominators, sample.event_squares))
    return replace(sample, values=sample.values * factors, denominators=denominators, event_squares=squares)
