"""What a design is given, and what it offers to methods. A new design need only `draw`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aavalid.errors import DataError
from aavalid.stats.arrays import Counts, Floats, Positions, Rows
from aavalid.stats.designs.assignments import Assignments, Columns, Entries
from aavalid.stats.engine.coins import LANES
from aavalid.stats.engine.seeds import Batch
from aavalid.stats.machine import map_on_threads

OfListed = Callable[[Floats, Entries], Floats]

MAX_DRAWN_UNITS = 20_000_000  # A bit per unit, layer and lane is then 640 MB a layer.
_BYTES_PER_DRAW = 2**27
_MOST_PER_DRAW = 5 * LANES  # With fewer, building the kernel's tables dominates. With more, threads sit idle.


@dataclass(frozen=True)
class Units:
    """Rows of interchangeable units."""

    counts: Counts
    strata: Counts | None = None
    """Each row's stratum, in ascending order."""
    strides: Counts | None = None
    """Only for a sample of the IDs: each row's IDs were sampled one in this many."""

    def at(self, rows: Positions) -> "Units":
        return Units(*(None if each is None else each[rows] for each in (self.counts, self.strata, self.strides)))  # type: ignore[arg-type]

    @cached_property
    def total(self) -> int:
        return int(self.counts.sum())


@dataclass(frozen=True)
class Allocation:
    shares: tuple[float, ...]
    """The shares of the units in control, in treatment and, if a method needs them, in all other arms together."""
    scale: float = 1.0
    """The experiment's size over the data's, counting every arm."""

    @property
    def enrolled(self) -> float:
        return sum(self.shares)

    @property
    def resampled(self) -> bool:
        return self.scale > 1 + 1e-9

    @property
    def enrols_everyone(self) -> bool:
        """Whether every unit is in some arm of the experiment, so that all replicates have the same units."""
        return math.isclose(self.scale, 1, rel_tol=1e-9)

    @property
    def takes_everyone(self) -> bool:
        """Whether every unit is in one of the arms that `shares` lists."""
        return not self.resampled and math.isclose(self.enrolled, 1, rel_tol=1e-12)


class Design(ABC):
    exhaustive: int | None = None
    """For a design that lists every assignment once, how many there are."""
    keeps_strata_whole = False
    """Whether a replicate that enrols only some units has all of a stratum or none of it."""
    redraws_gaps = False
    """Whether its replicates stand for future experiments, whose values would differ in their fine detail."""

    def __init__(self, units: Units, allocation: Allocation) -> None:
        self.units, self.allocation = units, allocation

    @abstractmethod
    def draw(self, batch: Batch) -> Assignments: ...

    def map(self, function: Callable[[Assignments], Floats], batch: Batch) -> Floats:
        """The function's results on all the batch's assignments, joined along their last axis."""
        parts = list(batch.parts(self.replicates_per_draw()))
        return np.concatenate(list(map_on_threads(lambda part: function(self.draw(part)), parts)), axis=-1)

    def arm_sums(self, columns: Columns, batch: Batch) -> Floats:
        """An array of (arm, 1 + column, replicate), whose first column counts the units."""
        return self.map(lambda drawn: drawn.sums(columns), batch)

    def map_listed(
        self, function: OfListed, columns: Columns, listed: Positions, batch: Batch, alike: Sequence[Positions] = ()
    ) -> Floats:
        """Calls the function with the unlisted rows' sums, as (arm, column, replicate), and the listed rows' entries.

        Each of `alike` is a set of places in `listed` that the function treats as equal, so a design may merge them.
        """
        is_listed = np.zeros(len(self.units.counts), bool)
        is_listed[listed] = True

        def of_the_rest(rows: Rows) -> Floats:
            return np.where(is_listed[rows], 0, columns(rows))

        return self.map(lambda drawn: function(drawn.sums(of_the_rest)[:, 1:], drawn.entries(listed)), batch)

    def arm_sizes(self, batch: Batch) -> Counts | None:
        """An array of (arm, replicate), if every assignment with the same sizes is equally likely."""
        return None

    def enumerated(self, most: int) -> "Design":
        """The design that lists every assignment, if they are equally likely and there are at most `most`."""
        return self

    def possible_assignments(self) -> float:
        """Infinite where there are too many to matter."""
        return math.inf

    def cost(self) -> float:
        """The rough cost of one replicate's sums, in fair coin flips.

        Diagnosis budgets its work by this and not by a clock, so that its results don't depend on the machine.
        """
        return 4.0 * self.units.total * max(1, self.allocation.scale)

    def sums_cost(self, columns: int) -> float:
        return self.cost()

    def draw_cost(self) -> float:
        return self.cost()

    def replicates_per_draw(self) -> int:
        return self._fitting(self.units.total, 0)

    def _fitting(self, flipped_units: int, counted_rows: int) -> int:
        """How many replicates to draw at a time."""
        if flipped_units > MAX_DRAWN_UNITS:
            raise DataError(
                f"this design or test needs a draw for each ID, which is limited to {MAX_DRAWN_UNITS:,} IDs, "
                f"and this has {flipped_units:,}; use fewer IDs"
            )
        arms = len(self.allocation.shares)
        fitting = min(_MOST_PER_DRAW, int(_BYTES_PER_DRAW / (flipped_units / 8 + 8 * arms * counted_rows + 1)))
        return max(LANES, fitting // LANES * LANES) if flipped_units else max(1, fitting)
