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
