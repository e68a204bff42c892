"""One metric's arrays from a table with a row per ID, under the rules on values."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from aavalid.errors import DataError
from aavalid.messages.wording import counted
from aavalid.model.definition import MAX_COVARIATE_LEVELS
from aavalid.model.metric_data import Factor, MetricData
from aavalid.model.settings import MAX_SEGMENT_LEVELS, MetricSettings
from aavalid.sources.data.columns import NUMERIC_KINDS, as_array, factor, from_array, is_null, kind_of, numbers, plain
from aavalid.sources.data.layout import EVENTS, IDS, Layout, Part, Role

Floats = NDArray[np.float64]


class MetricReader:
    def __init__(self, layout: Layout, table: dict[Part, pa.ChunkedArray], settings: MetricSettings) -> None:
        self._layout, self._table, self._settings = layout, table, settings
        self._counts = as_array(table[IDS].cast(pa.int64()), np.int64) if IDS in table else None
        self._kept: NDArray[np.bool_] | None = None

    def read(self) -> MetricData:
        layout, settings = self._layout, self._settings
        measured = layout.measured(settings)
        arrays = self._from_events(measured) if layout.has_events else [self._values(part) for part in measured]
        covariates = {name: layout.attribute(name) for name in settings.covariates}
        numeric = {name: self._values(part) for name, part in covariates.items() if self._is_numeric(part)}
        if self._kept is not None and not self._kept.any():
            raise DataError("no ID is left with a value; check that the metric's columns are filled")
        # Levels come last, so that they are those of the IDs that remain.
        values, denominators, event_squares = [*map(self._kept_values, arrays), None, None][:3]
        assert values is not None
        return MetricData(
            values=values,
            denominators=denominators,
            event_squares=event_squares,
            counts=None if self._counts is None else self._kept_values(self._counts),
            covariates={
                name: self._kept_values(numeric[name]) if name in numeric else self._factor(part, MAX_COVARIATE_LEVELS)
                for name, part in covariates.items()
            },
            segments={name: self._factor(layout.attribute(name), MAX_SEGMENT_LEVELS) for name in settings.segments},
            candidate_covariates=self._candidates(),
        )

    def kept_rows(self, column: pa.ChunkedArray) -> pa.ChunkedArray:
        return column if self._kept is None else plain(column).take(from_array(np.flatnonzero(self._kept)))

    def _kept_values(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if self._kept is None else values[self._kept]

    def _keep(self, rows: NDArray[np.bool_]) -> None:
        if not rows.all():
            self._kept = rows if self._kept is None else self._kept & rows

    def _values(self, part: Part) -> Floats:
        values = numbers(self._column(part), part.column)
        if np.isfinite(values).all():
            return values
        missing = np.isnan(values)
        self._check_values(part, infinite=np.isinf(values), missing=missing)
        if self._settings.nulls == "drop":
            self._keep(~missing)
        return np.where(missing, 0.0, values)

    def _from_events(self, measured: list[Part]) -> list[Floats]:
        """Values, then any denominators, then any squares."""
        if not measured:
            return [self._total(EVENTS, "events")]
        with np.errstate(over="ignore", invalid="ignore"):
            arrays = [array for part in measured for array in self._aggregated(part)]
        if not all(np.isfinite(array).all() for array in arrays):
            raise DataError(f"the events of column {measured[0].column!r} are too large to add up; rescale them")
        return arrays

    def _aggregated(self, part: Part) -> list[Floats]:
        aggregate, nulls = self._settings.aggregate, self._settings.nulls
        events, present = self._total(EVENTS, "events"), self._total(part, "present")
        infinite = np.zeros_like(events)
        if aggregate != "count":  # a count asks only whether there is a value
            self._total(part, "witness")  # raises if it holds text
            infinite = self._total(part, "infinite")
        self._check_values(part, infinite, missing=events - present)
        counted_events = present if nulls == "drop" else events
        if aggregate in ("mean", "max") or self._layout.population is None:
            self._keep(counted_events > 0)
        if aggregate == "count":
            return [present]
        if aggregate == "any":
            return [self._total(part, "any")]
        if aggregate == "max":
            greatest = self._total(part, "max")
            return [np.where(counted_events > present, np.maximum(greatest, 0), greatest)]
        sums = self._total(part, "sum")
        if aggregate is not None:
            return [sums if aggregate == "sum" else sums / np.maximum(counted_events, 1)]
        if not self._settings.needs_event_squares:
            return [sums, counted_events]
        # Pools the events that have a value with those that count as zero (Chan, Golub and LeVeque's update).
        between = (counted_events - present) * sums / np.maximum(present * counted_events, 1) * sums
        return [sums, counted_events, np.maximum(self._total(part, "squares"), 0) + between]

    def _total(self, part: Part, role: Role) -> Floats:
        """Zero for an ID with nothing to total, and where the column's type made the total needless."""
        column = self._table.get(part._replace(role=role))
        if column is None:
            return np.zeros(len(self._table[EVENTS]))
        return np.where(is_null(column), 0.0, numbers(column, part.column))

    def _check_values(self, part: Part, infinite: NDArray[Any], missing: NDArray[Any]) -> None:
        if count := self._count(infinite):
            raise DataError(
                f"column {part.column!r} has {counted(count, 'infinite value')}; "
                "look for a division by zero, and mend those rows or filter them out"
            )
        if self._settings.nulls == "error" and (count := self._count(missing)):
            raise DataError(
                f"column {part.column!r} has {counted(count, 'NULL value')}; "
                "set `nulls: zero` if a missing value means none, or `nulls: drop` to leave those rows out"
            )

    def _count(self, per_row: NDArray[Any]) -> int:
        return int((per_row if self._counts is None else per_row * self._counts).sum())

    def _column(self, part: Part) -> pa.ChunkedArray:
        if self._layout.has_events and (count := self._count(self._total(part, "varies"))):
            raise DataError(
                f"column {part.column!r} differs between the rows of {counted(count, 'ID')}; a covariate or segment "
                "needs one value per ID, so take the value from before the experiment"
            )
        column = self._table[part]
        return column.cast(pa.bool_()) if self._layout.kind(part) == "boolean" else column

    def _is_numeric(self, part: Part) -> bool:
        is_categorical = pa.types.is_dictionary(self._layout.type(part))
        return not is_categorical and kind_of(self._table[part].type) in NUMERIC_KINDS

    def _factor(self, part: Part, limit: int) -> Factor:
        return factor(self.kept_rows(self._column(part)), part.column, limit)

    def _candidates(self) -> dict[str, Floats | Factor]:
        """Only those that could be made covariates with no other change, so that a remedy holds as it was tried."""
        usable: dict[str, Floats | Factor] = {}
        for name, part in self._layout.candidates(self._settings).items():
            with suppress(DataError):
                if not self._is_numeric(part):
                    usable[name] = self._factor(part, MAX_COVARIATE_LEVELS)
                    continue
                trial = MetricReader(self._layout, self._table, self._settings)
                values = trial._values(part)
                if trial._kept is None or self._kept_values(trial._kept).all():
                    usable[name] = self._kept_values(values)
        return usable
