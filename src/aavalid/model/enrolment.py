"""Who was in a real experiment, free of IDs: what its assignment is checked on."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from aavalid.model.metric_data import Factor

NO_GROUP = -1


@dataclass(frozen=True)
class Grouping:
    """A column that the arms might follow. Its values may be IDs, so only their codes are kept."""

    codes: NDArray[np.int32]
    """NO_GROUP where the value is missing."""
    is_numeric: bool


@dataclass(frozen=True)
class Enrolment:
    """Arrays with a row per unit. IDs that were in several arms have none."""

    arms: Factor
    """Level 0 is control."""
    left_out_ids: int = 0
    segments: dict[str, Factor] = field(default_factory=dict)
    """Columns that predate the assignment, so that each level should have the planned split."""
    groupings: dict[str, Grouping] = field(default_factory=dict)
    times: dict[str, NDArray[np.int64]] = field(default_factory=dict)
    """Microseconds since 1970, by the name of their column."""
    entry_times: NDArray[np.int64] | None = None
    """Where a column is known to hold each unit's entry."""
    counts: NDArray[np.int64] | None = None
    """How many IDs each row stands for, if not one. Only the sample-ratio check takes such rows."""

    @property
    def sizes(self) -> NDArray[np.int64]:
        return np.bincount(self.arms.codes, self.counts, len(self.arms.levels)).astype(np.int64)
