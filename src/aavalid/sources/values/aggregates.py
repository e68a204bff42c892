"""From the totals of a unit's events to its value. The same rules serve the whole window and each day so far.

They are written in operators alone, so that they give arrays from arrays, and SQL for sampling from SQL.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aavalid.errors import DataError
from aavalid.model.settings import MetricSettings
from aavalid.sources.query.layout import EVENTS, Layout, Measured, Part
from aavalid.sources.values.unit_table import PartColumns, total
from aavalid.stats.arrays import Floats

Totals = Callable[[Part], Any]
Where = Callable[[Any, Any, Any], Any]
"""As `numpy.where`."""


class Values(NamedTuple):
    values: Floats
    denominators: Floats | None = None
    event_squares: Floats | None = None


def aggregated(columns: PartColumns, measured: list[Measured], settings: MetricSettings) -> Values:
    with np.errstate(over="ignore", invalid="ignore"):
        arrays = values_of(partial(total, columns), np.where, measured, settings)
    if not all(np.isfinite(array).all() for array in arrays):
        raise DataError(f"the events of column {measured[0].part.column!r} are too large to add up; rescale them")
    return Values(*arrays)


def counted_events(columns: PartColumns, measured: Measured, settings: MetricSettings) -> Floats:
    return total(columns, _counted(measured, settings))


def has_value(columns: PartColumns, layout: Layout, settings: MetricSettings) -> NDArray[np.bool_] | None:
    """Which rows have a value at all. None where every ID that entered has one, if only zero."""
    conditions = conditions_for_value(partial(total, columns), layout, settings)
    return np.all(conditions, axis=0) if conditions else None


def conditions_for_value(totals: Totals, layout: Layout, settings: MetricSettings) -> list[Any]:
    measured = layout.measured(settings)
    needed = [
        totals(_counted(each, settings)) > 0
        for each in measured
        if each.aggregate in ("mean", "max") and settings.no_events == "drop"
    ]
    if settings.nulls == "drop" and layout.population is None:
        # A dropped event is as good as absent, and with no population an ID with no events is unknown.
        missing = [totals(part.total("events")) - totals(part.total("present")) for part, _ in measured]
        needed.append(reduce(operator.or_, (totals(EVENTS) > each for each in missing)))
    return needed


def values_of(totals: Totals, where: Where, measured: list[Measured], settings: MetricSettings) -> list[Any]:
    """The fields of Values that the metric has."""
    found = [side for each in measured for side in _sides(totals, where, each, settings)]
    return [where(settings.threshold.is_met_by(found[0]), 1.0, 0.0)] if settings.threshold else found


def _counted(measured: Measured, settings: MetricSettings) -> Part:
    return measured.part.total("present" if settings.nulls == "drop" else "events")


def _sides(totals: Totals, where: Where, measured: Measured, settings: MetricSettings) -> list[Any]:
    def at_least(value: Any, least: float) -> Any:
        return where(value < least, least, value)

    part, aggregate = measured
    present, events = totals(part.total("present")), totals(_counted(measured, settings))
    if aggregate == "count":
        return [present]
    if aggregate == "count_distinct":
        return [totals(part.total("distinct"))]
    if aggregate == "any":
        return [totals(part.total("any")) if part.column else where(present > 0, 1.0, 0.0)]
    if aggregate == "max":
        greatest = totals(part.total("max"))
        return [where(events > present, at_least(greatest, 0), greatest)]
    sums = totals(part.total("sum"))
    if aggregate is not None:
        return [sums if aggregate == "sum" else sums / at_least(events, 1)]
    if not settings.needs_event_squares or part.scope.before:
        return [sums, events]
    # Pools the events that have a value with those that count as zero (Chan, Golub and LeVeque's update).
    between = (events - present) * sums / at_least(present * events, 1) * sums
    return [sums, events, at_least(totals(part.total("squares")), 0) + between]
