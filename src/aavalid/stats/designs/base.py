"""What a design is given, and what it must offer."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from aavalid.stats.arrays import Counts, Floats, Rows
from aavalid.stats.engine.seeds import Batch

Columns = Callable[[Rows], Floats]


@dataclass(frozen=True)
class Units:
    counts: Counts
    strata: Counts | None = None


@dataclass(frozen=True)
class Allocation:
    """The chance that a unit is in each arm or, when resampled, its mean number of copies there."""

    control: float
    treatment: float
    resampled: bool = False

    @property
    def enrolled(self) -> float:
        return self.control + self.treatment

    @property
    def takes_everyone(self) -> bool:
        return not self.resampled and math.isclose(self.enrolled, 1, rel_tol=1e-12)


class Design(ABC):
    def __init__(self, units: Units, allocation: Allocation) -> None:
        self.units, self.allocation = units, allocation

    @abstractmethod
    def arm_sums(self, columns: Columns, batch: Batch) -> Floats: ...

    @abstractmethod
    def draw_counts(self, counts: Counts, replicates: int, rng: np.random.Generator) -> tuple[Counts, Counts]: ...

    @abstractmethod
    def cost(self) -> float: ...
