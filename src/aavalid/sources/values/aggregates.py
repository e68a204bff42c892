"""From the totals of a unit's events to its value. The same rules serve the whole window and each day so far."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aavalid.errors import DataError
from aavalid.model.settings import MetricSettings
from aavalid.sources.query.layout import EVENTS, Layout, Measured
from aavalid.sources.values.unit_table import PartColumns, total
from aavalid.stats.arrays import Floats


class Values(NamedTuple):
    values: Floats
    denominators: Floats | None = None
    event_squares: Floats | None = None


def aggregated(columns: PartColumns, measured: list[Measured], settings: MetricSettings) -> Values:
    with np.errstate(over="ignore", invalid="ignore"):
        arrays = [array for each in measured for array in _arrays(columns, each, settings)]
    if not all(np.isfinite(array).all() for array in arrays):
        raise DataError(f"the events of column {measured[0].part.column!r} are too large to add up; rescale them")
    if settings.threshold:
        return Values(settings.threshold.is_met_by(arrays[0]).astype(np.float64))
    return Values(*arrays)


def counted_events(columns: PartColumns, measured: Measured, settings: MetricSettings) -> Floats:
    return total(columns, measured.part.total("present" if settings.nulls == "drop" else "events"))


def has_value(columns: PartColumns, layout: Layout, settings: MetricSettings) -> NDArray[np.bool_] | None:
    """Which rows have a value at all. None where every ID that entered has one, if only zero."""
    measured, needed = layout.measured(settings), []
    for each in measured:
        if each.aggregate in ("mean", "max") and settings.no_events == "drop":
            needed.append(counted_events(columns, each, settings) > 0)
    if settings.nulls == "drop" and layout.population is None:
        # A dropped event is as good as absent, and with no population an ID with no events is unknown.
        missing = [total(columns, part.total("events")) - total(columns, part.total("present")) for part, _ in measured]
        needed.append(total(columns, EVENTS) > np.min(missing, axis=0))
    return np.all(needed, axis=0) if needed else None


def _arrays(columns: PartColumns, measured: Measured, settings: MetricSettings) -> list[Floats]:
    part, aggregate = measured
    present, events = total(columns, part.total("present")), counted_events(columns, measured, settings)
    if aggregate == "count":
        return [present]
    if aggregate == "count_distinct":
        return [total(columns, part.total("distinct"))]
    if aggregate == "any":
        return [total(columns, part.total("any")) if part.column else np.minimum(present, 1)]
    if aggregate == "max":
        greatest = total(columns, part.total("max"))
        return [np.where(events > present, np.maximum(greatest, 0), greatest)]
    sums = total(columns, part.total("sum"))
    if aggregate is not None:
        return [sums if aggregate == "sum" else sums / np.maximum(events, 1)]
    if not settings.needs_event_squares or part.scope.before:
        return [sums, events]
    # Pools the events that have a value with those that count as zero (Chan, Golub and LeVeque's update).
    between = (events - present) * sums / np.maximum(present * events, 1) * sums
    return [sums, events, np.maximum(total(columns, part.total("squares")), 0) + between]
