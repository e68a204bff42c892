"""One metric's values, past the data rules and free of IDs: what the simulation is given."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Factor:
    """A categorical column. Levels are sorted, so that codes don't depend on row order."""

    codes: NDArray[np.int32]
    levels: tuple[str, ...]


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
    """How many IDs each row stands for, where the warehouse collapsed equal rows."""
    covariates: dict[str, NDArray[np.float64] | Factor] = field(default_factory=dict)
    segments: dict[str, Factor] = field(default_factory=dict)
    candidate_covariates: dict[str, NDArray[np.float64] | Factor] = field(default_factory=dict)
    """Pre-experiment columns that the metric doesn't adjust for, but that a remedy may."""

    @property
    def ids(self) -> int:
        return len(self.values) if self.counts is None else int(self.counts.sum())

    @property
    def pre_experiment(self) -> dict[str, NDArray[np.float64] | Factor]:
        """Every column that a test could adjust for."""
        return {**self.candidate_covariates, **self.segments, **self.covariates}

    def at(self, rows: NDArray[np.intp]) -> "MetricData":
        """Only those rows, with no segments."""

        def taken(columns: dict[str, NDArray[np.float64] | Factor]) -> dict[str, NDArray[np.float64] | Factor]:
            return {
                name: Factor(column.codes[rows], column.levels) if isinstance(column, Factor) else column[rows]
                for name, column in columns.items()
            }

        return MetricData(
            values=self.values[rows],
            denominators=None if self.denominators is None else self.denominators[rows],
            event_squares=None if self.event_squares is None else self.event_squares[rows],
            counts=None if self.counts is None else self.counts[rows],
            covariates=taken(self.covariates),
            candidate_covariates=taken(self.candidate_covariates),
        )
