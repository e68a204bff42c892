"""History as it stood on one date: everything that the report and the alerts read."""

from dataclasses import dataclass, field
from datetime import date

import numpy as np
from numpy.typing import NDArray

from aavalid.model.results import Result


@dataclass(frozen=True)
class Definition:
    """What a result was computed from. The SQL is as the user wrote it, with no URL."""

    source: str
    sql: str
    window_days: int | None
    fingerprint: str
    """Equal for equal SQL (comments and spacing aside) and equal settings (seed and simulations aside)."""
    population_sql: str | None = None


@dataclass(frozen=True)
class Timeline:
    """One entry per stored night, oldest first. Rates are NaN, and text is '', where they don't apply."""

    as_of: NDArray[np.datetime64]
    verdict: NDArray[np.str_]
    change: NDArray[np.str_]
    redefined: NDArray[np.bool_]
    suspect: NDArray[np.bool_]
    false_positive_rate: NDArray[np.float64]
    rate_low: NDArray[np.float64]
    rate_high: NDArray[np.float64]
    lower_rate: NDArray[np.float64]
    higher_rate: NDArray[np.float64]


@dataclass(frozen=True)
class Series:
    """One metric at one split. Results have their change fields filled in, and no draws."""

    latest: Result
    """The newest result, which may be an error or suspect."""
    judged: Result | None
    """The newest result that is neither."""
    last_valid: Result | None
    """The newest valid result before `judged`."""
    definition: Definition
    timeline: Timeline


@dataclass(frozen=True)
class Snapshot:
    as_of: date
    series: tuple[Series, ...]
    """In the catalog's order, without the metrics, splits and segment levels that have left."""
    retired: dict[str, date] = field(default_factory=dict)
    """Metrics that have left the catalog, with the date on which each was last checked."""
