"""What sampling needs to know of each unit, as SQL over the columns of `per_unit_sql`."""

from collections.abc import Sequence
from typing import NamedTuple

from aavalid.model.settings import MetricSettings
from aavalid.sources.columns import NUMERIC_KINDS, holds_nan
from aavalid.sources.query.layout import ENTRY, EXPERIMENT, Measured, Part, waits_for_window, window_of
from aavalid.sources.query.timeline import DAY, TimeFrame, day_number
from aavalid.sources.query.value_sql import ValueSql, alias, by_number, floor_divided, literal
from aavalid.sources.sampling.expressions import Sql, double, where
from aavalid.sources.sampling.strides import TIER_WIDTH
from aavalid.sources.values.aggregates import conditions_for_value, values_of

IS_LAST = "aavalid_is_last"
"""Where a unit has a row for each step, this column is 1 on its last."""

_LARGEST = 1e300
_MOST_TIERS = 900  # A score much further out would overflow.


class MetricSql(NamedTuple):
    value: str
    predictors: tuple[str, ...]
    """A ratio's denominator, and then the numeric covariates in their order."""
    is_kept: str
    """The condition under which the unit is in the metric's data."""
    is_faulty: str
    """The condition under which it breaks a data rule."""
    spoils: tuple[str, ...]
    """The conditions under which one unit rules out the transform, the test, or a remedy's pre-experiment column."""
    earliness: str | None
    """With looks, a score that is a tier higher for each day by which the unit entered earlier."""
    segments: tuple[Part, ...]

    @property
    def weight(self) -> Part:
        return Part("weight", repr(self))


class UnitSql:
    """The statement with these parts goes by `r`."""

    def __init__(self, values: ValueSql, parts: Sequence[Part]) -> None:
        self._layout, self._places = values.layout, {part: place for place, part in enumerate(parts)}
        names = {part.column: alias(place) for part, place in self._places.items()}
        self._values = ValueSql(values.layout, values.dialect, names)
        """Only for a row per ID, where each part is one of the source's columns."""

    def column(self, part: Part) -> str:
        return f"r.{alias(self._places[part])}"

    def present_id(self) -> str:
        """For a row per ID: the ID, with NULL for NaN."""
        return self._values.present(self._layout.id_part)

    def level(self, part: Part) -> str:
        """A segment's level as text, or NULL. NaN is NULL, as it is already in the totals of events."""
        may_be_nan = not self._layout.has_events and holds_nan(self._layout.type(part))
        return f"CAST({self._values.present(part) if may_be_nan else self.column(part)} AS VARCHAR)"

    def is_level(self, part: Part, level: str | None) -> str:
        return self.level(part) + (" IS NULL" if level is None else f" = {literal(level)}")

    def metric(self, settings: MetricSettings) -> MetricSql:
        layout = self._layout
        measured, before = layout.measured(settings), layout.measured_before(settings)
        covariates = [layout.attribute(name) for name in settings.covariates]
        segments = tuple(map(layout.attribute, settings.segments))
        own = [] if layout.has_events else [part for part, _ in measured]
        numeric = [*own, *(part for part in covariates if layout.kind(part) in NUMERIC_KINDS)]
        numbers = [self._finite(part)[0] for part in numeric]
        sides = [f"COALESCE({number}, 0)" for number in numbers]
        kept = [f"{number} IS NOT NULL" for number in numbers if settings.nulls == "drop"]
        faults = [fault for part in own + covariates for fault in self._faults(part, settings.nulls == "error")]
        if layout.has_events:
            sides = [*self._aggregated(measured, settings), *sides, *self._aggregated(before, settings)]
            kept += map(str, conditions_for_value(self._total, layout, settings))
            if waits_for_window(settings):
                kept.append(f"{self._total(Part('open', scope=window_of(settings)))} = 0")
            # Only looks see earlier steps. Which other steps there are depends on the metrics that share the statement.
            if not settings.looks or settings.is_event_quantile:
                kept.append(f"r.{IS_LAST} = 1")
            faults += [f"{self._total(part.total('varies'))} > 0" for part in segments]
            for part, aggregate in measured + before:
                if aggregate not in ("count", "count_distinct"):
                    faults.append(f"{self._total(part.total('infinite'))} > 0")
                if settings.nulls == "error":
                    faults.append(f"{self._total(part.total('events'))} > {self._total(part.total('present'))}")
        # Under `nulls: drop`, a covariate with gaps would change which IDs are kept.
        spoiling = [self._faults(part, settings.nulls != "zero") for part in layout.candidates(settings).values()]
        if settings.transform:
            spoiling.append([f"{sides[0]} <= -1"])
        if settings.test_name == "z":
            spoiling.append([f"{sides[0]} <> 0 AND {sides[0]} <> 1"])
        return MetricSql(
            value=sides[0],
            predictors=tuple(sides[1:]),
            is_kept=" AND ".join(kept) or "1 = 1",
            is_faulty=" OR ".join(dict.fromkeys(faults)) or "1 = 0",
            spoils=tuple(" OR ".join(each) for each in spoiling if each),
            earliness=self._earliness(layout.timeline) if settings.looks and layout.timeline else None,
            segments=segments,
        )

    def _earliness(self, timeline: TimeFrame) -> str:
        """The first looks may have very few IDs, such as testers, and then need all of them."""
        ends = [day_number(span.end) for span in timeline.experiments]
        end = by_number(self.column(EXPERIMENT), ends) if ends else str(day_number(timeline.last_day))
        # ClickHouse has no common type for a CASE of big integers and doubles.
        days = Sql(f"CAST({end} - {floor_divided(self.column(ENTRY), DAY)} AS DOUBLE)")
        return f"EXP({where(days > _MOST_TIERS, _MOST_TIERS, where(days < 0, 0, days)) * TIER_WIDTH})"

    def _faults(self, part: Part, refuses_nulls: bool) -> list[str]:
        """The conditions under which a unit's one value of a column breaks a rule."""
        faults = [f"{self._total(part.total('varies'))} > 0"] if self._layout.has_events else []
        if self._layout.kind(part) in NUMERIC_KINDS:
            value, is_infinite = self._finite(part)
            faults.append(f"{value} IS NULL" if refuses_nulls else is_infinite)
        return faults

    def _finite(self, part: Part) -> tuple[str, str]:
        """A unit's one value of a column, or NULL if it is missing or infinite; and the condition for infinite."""
        if not self._layout.has_events:
            is_infinite = self._values.is_infinite(part) if self._layout.can_be_infinite(part) else "1 = 0"
            return f"CAST({self._values.finite(part)} AS DOUBLE)", is_infinite
        value = f"CAST({self.column(part)} AS DOUBLE)"  # NaN is NULL by now.
        return f"CASE WHEN ABS({value}) <= {double(_LARGEST)} THEN {value} END", f"ABS({value}) > {double(_LARGEST)}"

    def _aggregated(self, measured: list[Measured], settings: MetricSettings) -> list[str]:
        """The value and any denominator."""
        return [str(side) for side in values_of(self._total, where, measured, settings)[:2]] if measured else []

    def _total(self, part: Part) -> Sql:
        """Zero for a unit with nothing to total, and where the column's type made the total needless."""
        return Sql(f"COALESCE(CAST({self.column(part)} AS DOUBLE), 0)" if part in self._places else "0")
