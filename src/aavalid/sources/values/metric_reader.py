"""One metric's arrays from a table with a row per unit, under the rules on values."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from aavalid.errors import DataError
from aavalid.messages.formats import counted
from aavalid.model.definition import MAX_COVARIATE_LEVELS
from aavalid.model.metric_data import FLOAT64_PRECISION, Factor, MetricData
from aavalid.model.settings import MAX_SEGMENT_LEVELS, MIN_SEGMENT_IDS, MetricSettings
from aavalid.sources.columns import NUMERIC_KINDS, as_array, factor, kind_of, nameless_factor, numbers, plain, taken
from aavalid.sources.query.layout import EVENTS, IDS, Layout, Measured, Part, waits_for_window, window_of
from aavalid.sources.values.aggregates import Values, aggregated, has_value
from aavalid.sources.values.step_reader import StepReader
from aavalid.sources.values.unit_table import UnitTable, total
from aavalid.stats.arrays import Floats

_EXACT_INTEGERS = 2.0**53
"""Above this, a float64 skips whole numbers."""
_LEAST_RELATIVE_RANGE = 2.0**-32
"""Values that span this share of their size keep about six digits of their differences, which is enough."""


class NoPrePeriodError(DataError):
    """No ID has an event in the days that `pre_period_days` asks for."""


class MetricReader:
    def __init__(self, layout: Layout, table: UnitTable, settings: MetricSettings) -> None:
        self._layout, self._table, self._columns, self._settings = layout, table, table.columns, settings
        self._counts = as_array(plain(self._columns[IDS]).cast(pa.int64()), np.int64) if IDS in self._columns else None
        self._kept: NDArray[np.bool_] | None = None

    def read(self) -> MetricData:
        layout, settings = self._layout, self._settings
        measured = layout.measured(settings)
        found = self._from_events(measured) if layout.has_events else Values(*(self._values(p) for p, _ in measured))
        for part in map(layout.attribute, settings.covariates + settings.strata):
            self._require_pre_experiment(part)
        covariates = {name: layout.attribute(name) for name in settings.covariates}
        numeric = {name: self._values(part) for name, part in covariates.items() if self._is_numeric(part)}
        if self._kept is not None and not self._kept.any():
            raise DataError("no ID is left with a value; check that the metric's columns are filled")
        values, denominators, event_squares = (None if array is None else self._kept_values(array) for array in found)
        assert values is not None
        for each, array in zip(measured, (values, denominators), strict=False):
            self._refuse_rounded_away(each, array)
        # Levels come last, so that they are those of the IDs that remain.
        adjusted: dict[str, Floats | Factor] = {
            name: self._kept_values(numeric[name]) if name in numeric else self._factor(part, MAX_COVARIATE_LEVELS)
            for name, part in covariates.items()
        }
        data = MetricData(
            values=values,
            denominators=denominators,
            event_squares=event_squares,
            counts=None if self._counts is None else self._kept_values(self._counts),
            covariates=adjusted | self._pre_period(),
            segments={name: self._segment(layout.attribute(name)) for name in settings.segments},
            candidate_covariates=self._candidates(),
            dropped_ids=0 if self._kept is None else self._count(~self._kept),
            precision=max(map(self._precision, measured)),
            strata={name: self._stratum(layout.attribute(name)) for name in settings.strata},
        )
        if not (settings.looks or settings.is_event_quantile):
            return data
        steps = StepReader(
            layout, self._table, settings, np.ones(len(values), bool) if self._kept is None else self._kept
        )
        return replace(
            data,
            activity=steps.activity() if settings.looks else None,
            events=steps.events() if settings.is_event_quantile else None,
        )

    def kept_units(self) -> NDArray[np.intp]:
        """The unit of each row that `read` gave."""
        return np.arange(len(next(iter(self._columns.values())))) if self._kept is None else np.flatnonzero(self._kept)

    def _kept_rows(self, column: pa.ChunkedArray) -> pa.ChunkedArray:
        return column if self._kept is None else taken(column, np.flatnonzero(self._kept))

    def _kept_values(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if self._kept is None else values[self._kept]

    def _keep(self, rows: NDArray[np.bool_] | None) -> None:
        if rows is not None and not rows.all():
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

    def _from_events(self, measured: list[Measured]) -> Values:
        values = self._aggregated(measured)
        if waits_for_window(self._settings):
            self._keep(is_closed := total(self._columns, Part("open", scope=window_of(self._settings))) == 0)
            if not is_closed.any():
                raise DataError(
                    "every ID's window is still open where the data ends; shorten `window` or `delay`, "
                    "read more days, or set `in_progress: include`"
                )
        self._keep(has_value(self._columns, self._layout, self._settings))
        return values

    def _aggregated(self, measured: list[Measured]) -> Values:
        for part, aggregate in measured:
            infinite = np.zeros(1)
            if aggregate not in ("count", "count_distinct"):  # those ask only whether there is a value
                total(self._columns, part.total("max_raw_value"))  # raises if it holds text
                infinite = total(self._columns, part.total("infinite"))
            events, present = (total(self._columns, part.total(role)) for role in ("events", "present"))
            self._check_values(part, infinite, missing=events - present)
        return aggregated(self._columns, measured, self._settings)

    def _pre_period(self) -> dict[str, Floats]:
        """An ID with no events before its entry has zero, whatever the aggregate."""
        measured = self._layout.measured_before(self._settings)
        if not measured:
            return {}
        if not any(total(self._columns, part.total("events")).any() for part, _ in measured):
            raise NoPrePeriodError(
                f"no ID has an event in the {counted(self._settings.pre_period_days or 0, 'day')} before its entry, "
                "so `pre_period_days` has nothing to adjust for; check that the data reaches back that far"
            )
        arrays = (self._kept_values(array) for array in self._aggregated(measured) if array is not None)
        return dict(zip(self._settings.pre_period_names, arrays, strict=True))

    def _check_values(self, part: Part, infinite: NDArray[Any], missing: NDArray[Any]) -> None:
        where = " in the pre-period" if part.scope.before else ""
        if count := self._count(infinite):
            raise DataError(
                f"column {part.column!r} has {counted(count, 'infinite value')}{where}; "
                "look for a division by zero, and fix those rows or filter them out"
            )
        if self._settings.nulls == "error" and (count := self._count(missing)):
            raise DataError(
                f"column {part.column!r} has {counted(count, 'NULL value')}{where}; "
                "set `nulls: zero` if a missing value means none, or `nulls: drop` to leave those rows out"
            )

    def _refuse_rounded_away(self, measured: Measured, values: Floats | None) -> None:
        part = measured.part
        if values is None or not part.column or self._layout.kind(part) == "float" or abs(values[0]) < _EXACT_INTEGERS:
            return
        if np.ptp(values) < abs(values[0]) * _LEAST_RELATIVE_RANGE:
            raise DataError(
                f"column {part.column!r} holds numbers above 2^53 that lie too close together for a 64-bit float to "
                "tell apart; subtract a constant from them, or leave the column out if it holds IDs or times"
            )

    def _precision(self, measured: Measured) -> float:
        part, aggregate = measured
        if aggregate in ("count", "count_distinct", "any") or not pa.types.is_floating(self._layout.type(part)):
            return FLOAT64_PRECISION
        return float(np.finfo(f"f{self._layout.type(part).byte_width}").eps)

    def _count(self, per_row: NDArray[Any]) -> int:
        return int((per_row if self._counts is None else per_row * self._counts).sum())

    def _column(self, part: Part) -> pa.ChunkedArray:
        if self._layout.has_events and (count := self._count(total(self._columns, part.total("varies")))):
            is_switchback = self._layout.timeline and self._layout.timeline.period
            unit, advice = (
                ("unit", "one value for each ID in each period")
                if is_switchback
                else ("ID", "one value per ID, so take the value from before the experiment")
            )
            raise DataError(
                f"column {part.column!r} differs between the rows of {counted(count, unit)}; "
                f"a covariate, segment or stratum needs {advice}"
            )
        column = self._columns[part]
        if pa.types.is_run_end_encoded(column.type):
            column = plain(column)
        return column.cast(pa.bool_()) if self._layout.kind(part) == "boolean" else column

    def _ids_that_lack(self, part: Part) -> int:
        """An ID with no event lacks the events' columns, and a treatment may decide which IDs those are."""
        if self._layout.population is None or part.in_population:
            return 0
        has_no_event = total(self._columns, EVENTS) == 0
        return self._count(has_no_event if self._kept is None else has_no_event & self._kept)

    def _require_pre_experiment(self, part: Part) -> None:
        if self._ids_that_lack(part):
            raise DataError(
                f"column {part.column!r} comes from the events, so IDs with no event lack it; as a covariate or "
                "stratum it would hide any effect on who has events. Add it to the query of `population` or `exposures`"
            )

    def _is_numeric(self, part: Part) -> bool:
        """The numbers of strata, and of a switchback's places, are only names."""
        layout = self._layout
        names = [*self._settings.strata, *([layout.id_column] if layout.has_events and layout.id_column else [])]
        is_categorical = pa.types.is_dictionary(layout.type(part)) or part in map(layout.attribute, names)
        return not is_categorical and kind_of(self._columns[part].type) in NUMERIC_KINDS

    def _factor(self, part: Part, limit: int) -> Factor:
        return factor(self._kept_rows(self._column(part)), part.column, limit)

    def _stratum(self, part: Part) -> Factor:
        return nameless_factor(self._kept_rows(self._column(part)))

    def _segment(self, part: Part) -> Factor:
        if (lacking := self._ids_that_lack(part)) >= MIN_SEGMENT_IDS:  # Fewer make a level that is not checked.
            raise DataError(
                f"column {part.column!r} comes from the events, so {lacking:,} IDs with no event lack it, and each "
                "segment would hold only IDs that had one. Add it to the query of `population`"
            )
        kept = replace(self._factor(part, MAX_SEGMENT_LEVELS), is_pre_experiment=not lacking)
        if self._kept is None:
            return kept
        whole = factor(self._column(part), part.column)
        weights = ~self._kept if self._counts is None else ~self._kept * self._counts
        dropped = dict(zip(whole.levels, np.bincount(whole.codes, weights), strict=True))
        return replace(kept, dropped_ids=tuple(int(dropped.get(level, 0)) for level in kept.levels))

    def _candidates(self) -> dict[str, Floats | Factor]:
        """Only those that could be made covariates with no other change, so that a remedy holds as it was tried."""
        usable: dict[str, Floats | Factor] = {}
        for name, part in self._layout.candidates(self._settings).items():
            with suppress(DataError):
                self._require_pre_experiment(part)
                if not self._is_numeric(part):
                    usable[name] = self._factor(part, MAX_COVARIATE_LEVELS)
                    continue
                trial = MetricReader(self._layout, self._table, self._settings)
                values = trial._values(part)
                if trial._kept is None or self._kept_values(trial._kept).all():
                    usable[name] = self._kept_values(values)
        return usable
