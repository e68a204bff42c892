"""One metric's values, past the data rules and free of IDs: what the simulation is given."""

from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

FLOAT64_PRECISION = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Factor:
    """A categorical column. Levels are sorted, so that codes don't depend on row order."""

    codes: NDArray[np.int32]
    levels: tuple[str, ...]
    dropped_ids: tuple[int, ...] = ()
    """For segments, the IDs of each level that the metric left out. Empty if it left none out."""
    true_ids: tuple[int, ...] = ()
    """For the segments of a sample, the exact number of IDs in each level."""
    is_pre_experiment: bool = True
    """False for a segment whose level is known only for the IDs that had an event."""

    def at(self, rows: NDArray[np.intp]) -> "Factor":
        return Factor(self.codes[rows], self.levels)


@dataclass(frozen=True)
class Activity:
    """An entry per ID and active day, sorted by row and then day. Each holds the ID's value so far, at that day's end.

    An ID's first entry is the day from which it is in the analysis, and its last equals its value in MetricData.
    """

    rows: NDArray[np.intp]
    """The ID's row in MetricData."""
    days: NDArray[np.int32]
    """UTC days since `first_day`, below `day_count`."""
    values: NDArray[np.float64]
    first_day: date
    day_count: int
    denominators: NDArray[np.float64] | None = None
    event_squares: NDArray[np.float64] | None = None

    def at(self, rows: NDArray[np.intp]) -> "Activity":
        entries, new_rows = entries_of(self.rows, rows)
        return replace(
            self,
            rows=new_rows,
            days=self.days[entries],
            values=self.values[entries],
            denominators=_taken(self.denominators, entries),
            event_squares=_taken(self.event_squares, entries),
        )


@dataclass(frozen=True)
class Events:
    """An entry per event, for a quantile of events. Sorted by row."""

    rows: NDArray[np.intp]
    """The row in MetricData of the event's ID."""
    values: NDArray[np.float64]
    days: NDArray[np.int32] | None = None
    """With looks, the day from which the event is known, on Activity's scale."""

    def at(self, rows: NDArray[np.intp]) -> "Events":
        entries, new_rows = entries_of(self.rows, rows)
        return Events(new_rows, self.values[entries], _taken(self.days, entries))


@dataclass(frozen=True)
class MetricData:
    """Finite arrays with a row per ID, in any order."""

    values: NDArray[np.float64]
    """The metric, a ratio's numerator, or for `per: event` the sum of the ID's events."""
    denominators: NDArray[np.float64] | None = None
    """A ratio's denominator, or for `per: event` the ID's number of events."""
    event_squares: NDArray[np.float64] | None = None
    """For `test: naive`, the sum of the squared distances of the ID's events from their own mean."""
    counts: NDArray[np.int64] | None = None
    """How many IDs each row stands for, if not one."""
    covariates: dict[str, NDArray[np.float64] | Factor] = field(default_factory=dict)
    """Everything that the metric adjusts for: its `covariates`, and its own value over `pre_period_days`."""
    segments: dict[str, Factor] = field(default_factory=dict)
    candidate_covariates: dict[str, NDArray[np.float64] | Factor] = field(default_factory=dict)
    """Pre-experiment columns that the metric doesn't adjust for, but that a remedy may."""
    dropped_ids: int = 0
    """IDs left out: by `nulls: drop`, with no event to take a mean or max of, or with a window still open."""
    precision: float = FLOAT64_PRECISION
    """The relative rounding error of the measured columns, as the source stores them."""
    strata: dict[str, Factor] = field(default_factory=dict)
    """The levels' names may be IDs, so they are all empty."""
    activity: Activity | None = None
    """With looks, how the values grew."""
    events: Events | None = None
    true_ids: int | None = None
    """For a sample, the exact number of IDs that it stands for. `counts` then holds each row's sampling weight."""

    @property
    def is_sampled(self) -> bool:
        return self.true_ids is not None

    @property
    def ids(self) -> int:
        if self.true_ids is not None:
            return self.true_ids
        return len(self.values) if self.counts is None else int(self.counts.sum())

    @property
    def pre_experiment(self) -> dict[str, NDArray[np.float64] | Factor]:
        """Every column that a test could adjust for."""
        segments = {name: factor for name, factor in self.segments.items() if factor.is_pre_experiment}
        return {**self.candidate_covariates, **segments, **self.covariates}

    def at(self, rows: NDArray[np.intp]) -> "MetricData":
        """Only those rows, with no segments. `dropped_ids` stays that of the whole."""

        def taken(columns: dict[str, NDArray[np.float64] | Factor]) -> dict[str, NDArray[np.float64] | Factor]:
            return {
                name: column.at(rows) if isinstance(column, Factor) else column[rows]
                for name, column in columns.items()
            }

        counts = _taken(self.counts, rows)
        return replace(
            self,
            values=self.values[rows],
            denominators=_taken(self.denominators, rows),
            event_squares=_taken(self.event_squares, rows),
            counts=counts,
            true_ids=int(counts.sum()) if self.is_sampled and counts is not None else None,
            covariates=taken(self.covariates),
            segments={},
            candidate_covariates=taken(self.candidate_covariates),
            strata={name: column.at(rows) for name, column in self.strata.items()},
            activity=self.activity and self.activity.at(rows),
            events=self.events and self.events.at(rows),
        )

    def within(self, factor: Factor, code: int) -> "MetricData":
        """One level of a segment, with its own count of the IDs left out."""
        dropped_ids = factor.dropped_ids[code] if factor.dropped_ids else 0
        level = self.at(np.flatnonzero(factor.codes == code))
        true_ids = factor.true_ids[code] if factor.true_ids else level.true_ids
        return replace(level, dropped_ids=dropped_ids, true_ids=true_ids)


def _taken(array: NDArray[Any] | None, places: NDArray[np.intp]) -> NDArray[Any] | None:
    return None if array is None else array[places]


def entries_of(owners: NDArray[np.intp], rows: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The places in the sorted `owners` that belong to each of `rows` in turn, and for each its place in `rows`."""
    counts = np.bincount(owners, minlength=int(rows.max(initial=0)) + 1)
    starts, lengths = (np.cumsum(counts) - counts)[rows], counts[rows]
    new_rows = np.repeat(np.arange(len(rows)), lengths)
    return np.arange(len(new_rows)) + (starts - (np.cumsum(lengths) - lengths))[new_rows], new_rows
