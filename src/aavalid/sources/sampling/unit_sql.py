"""What sampling needs to know of each unit, as SQL over the columns of `per_unit_sql`.

These values only decide which units are sent. The metric's own values are computed from the sent totals, as they are
without sampling, so an inexact value here can't bias a result.
"""

from collections.abc import Sequence
from typing import NamedTuple

from aavalid.model.settings import MetricSettings
from aavalid.sources.columns import NUMERIC_KINDS
from aavalid.sources.query.layout import EVENTS, Measured, Part, waits_for_window, window_of
from aavalid.sources.query.value_sql import ValueSql, alias

IS_LAST = "aavalid_is_last"
"""Where a unit has a row for each step, this column is 1 on its last."""

_LARGEST = 1e300


def number(value: float) -> str:
    """A literal that no warehouse takes for a decimal."""
    return f"CAST({float(value)!r} AS DOUBLE)" if "e" in repr(float(value)) else f"CAST({float(value)!r}e0 AS DOUBLE)"


class MetricSql(NamedTuple):
    value: str
    predictors: tuple[str, ...]
    """A ratio's denominator, and the numeric covariates."""
    is_kept: str
    """The condition under which the unit is in the metric's data."""
    is_faulty: str
    """The condition under which it breaks a data rule."""
    segments: tuple[Part, ...]


class UnitSql:
    """The statement with these parts goes by `r`."""

    def __init__(self, values: ValueSql, parts: Sequence[Part]) -> None:
        self._layout, self._places = values.layout, {part: place for place, part in enumerate(parts)}
        self.has_steps = any(part.role in ("day", "event") for part in parts)
        names = {part.column: alias(place) for part, place in self._places.items()}
        self._values = ValueSql(values.layout, values.dialect, names)
        """Only for a row per ID, where each part is one of the source's columns."""

    def column(self, part: Part) -> str:
        return f"r.{alias(self._places[part])}"

    def present_id(self) -> str:
        """For a row per ID: the ID, with NULL for NaN."""
        return self._values.present(self._layout.id_part)

    def level(self, part: Part) -> str:
        """A segment's level as text, or NULL."""
        return f"CAST({self.column(part)} AS VARCHAR)"

    def metric(self, settings: MetricSettings) -> MetricSql:
        layout = self._layout
        measured, before = layout.measured(settings), layout.measured_before(settings)
        attributes = [layout.attribute(name) for name in settings.covariates]
        numeric = [part for part in attributes if layout.kind(part) in NUMERIC_KINDS]
        kept, faults, sides = [], [], []
        if layout.has_events:
            sides = [side for each in measured + before for side in self._aggregated(each, settings)]
            kept = self._has_value(measured, settings)
            for part, aggregate in measured + before:
                if aggregate not in ("count", "count_distinct"):
                    faults.append(f"{self._total(part.total('infinite'))} > 0")
                faults += [f"{self._missing(part)} > 0"] if settings.nulls == "error" else []
            attributes += map(layout.attribute, settings.segments)
            faults += [f"{self._total(part.total('varies'))} > 0" for part in attributes]
        else:
            numeric = [*(part for part, _ in measured), *numeric]
        for part in numeric:
            value, is_infinite = self._finite(part)
            sides.append(f"COALESCE({value}, 0)")
            kept += [f"{value} IS NOT NULL"] if settings.nulls == "drop" else []
            faults.append(f"{value} IS NULL" if settings.nulls == "error" else is_infinite)
        # Only looks see earlier steps. Which other steps there are depends on the metrics that share the statement.
        if self.has_steps and (not settings.looks or settings.is_event_quantile):
            kept.append(f"r.{IS_LAST} = 1")
        segments = tuple(map(layout.attribute, settings.segments))
        is_faulty = " OR ".join(dict.fromkeys(faults)) or "1 = 0"
        return MetricSql(sides[0], tuple(sides[1:]), " AND ".join(kept) or "1 = 1", is_faulty, segments)

    def _finite(self, part: Part) -> tuple[str, str]:
        """A unit's one value of a column, or NULL if it is missing or infinite; and the condition for infinite."""
        if not self._layout.has_events:
            is_infinite = self._values.is_infinite(part) if self._layout.can_be_infinite(part) else "1 = 0"
            return f"CAST({self._values.finite(part)} AS DOUBLE)", is_infinite
        value = f"CAST({self.column(part)} AS DOUBLE)"  # NaN is NULL by now.
        return f"CASE WHEN ABS({value}) <= {number(_LARGEST)} THEN {value} END", f"ABS({value}) > {number(_LARGEST)}"

    def _aggregated(self, measured: Measured, settings: MetricSettings) -> list[str]:
        part, aggregate = measured
        if aggregate == "count" or not part.column:
            return [self._total(part.total("present"))]
        if aggregate == "count_distinct":
            return [self._total(part.total("distinct"))]
        if aggregate in ("any", "max"):
            return [self._total(part.total(aggregate))]
        total, events = self._total(part.total("sum")), self._counted(part, settings)
        if aggregate == "mean":
            return [f"COALESCE({total} / NULLIF({events}, 0), 0)"]
        return [total] if aggregate else [total, events]

    def _has_value(self, measured: list[Measured], settings: MetricSettings) -> list[str]:
        """The conditions of `aggregates.has_value`, and of a closed window. They make the count of IDs exact."""
        conditions = [
            f"{self._counted(part, settings)} > 0"
            for part, aggregate in measured
            if aggregate in ("mean", "max") and settings.no_events == "drop"
        ]
        if settings.nulls == "drop" and self._layout.population is None:
            conditions.append(f"({' OR '.join(f'{self._total(EVENTS)} > {self._missing(p)}' for p, _ in measured)})")
        if waits_for_window(settings):
            conditions.append(f"{self._total(Part('open', scope=window_of(settings)))} = 0")
        return conditions

    def _counted(self, part: Part, settings: MetricSettings) -> str:
        return self._total(part.total("present" if settings.nulls == "drop" else "events"))

    def _missing(self, part: Part) -> str:
        return f"{self._total(part.total('events'))} - {self._total(part.total('present'))}"

    def _total(self, part: Part) -> str:
        """Zero for a unit with nothing to total, and where the column's type made the total needless."""
        return f"COALESCE(CAST({self.column(part)} AS DOUBLE), 0)" if part in self._places else "0"
