"""What a method is given, and what it must offer."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import numpy as np

from aavalid.stats.arrays import Flags, Floats, dot
from aavalid.stats.designs.assignments import VALUES_PER_STEP
from aavalid.stats.designs.base import Design
from aavalid.stats.engine.coins import LANES
from aavalid.stats.engine.seeds import Batch
from aavalid.stats.limits import Effect
from aavalid.stats.measurements import Measurements

MAX_BATCH = 12_800  # Keeps the kernel's running sums in cache, and memory the same for any number of replicates.


@dataclass(frozen=True)
class Options:
    quantile: float | None = None
    is_binary: bool = False
    """The values are 0 or 1, after any cap."""
    needs_standard_error: bool = False
    as_platforms: bool = False
    """Platforms and their rules give a proportion the variance p(1 - p). Welch's has n / (n - 1) times that."""


@dataclass(frozen=True)
class Estimates:
    """Arrays of (look, replicate). A statistic is NaN where the test is undefined."""

    differences: Floats
    """Treatment minus control, or for a relative effect that over control."""
    statistics: Floats
    sizes: tuple[Floats, Floats]
    degrees_of_freedom: Floats | None = None
    """If they are None, the statistics are taken as normal."""
    continuity: Floats | float = 0.0
    lift_errors: Floats | None = None
    """The standard errors, as shares of control's level."""
    totals: Callable[[], tuple[Floats, Floats]] | None = None
    """Each arm's total of the metric. Few rules need them, so they are computed on demand."""
    p_values: Floats | None = None
    """Only a custom test gives these. Its statistics then give only the sign of the difference."""

    @property
    def is_loss(self) -> Flags:
        return self.statistics < 0


class Replicates(Protocol):
    """A batch of simulated A/A tests, into which a lift can be injected."""

    def estimates(self, lift: float = 0.0, effect: Effect = "absolute") -> Estimates: ...

    def estimates_of_truth(self, lift: float, effect: Effect) -> Estimates | None:
        """Tests of the lift's true effect. The confidence interval holds it where these are not significant."""


class Test(ABC):
    """A method, bound to a metric's values."""

    stuck_at: float | None = None
    """For a quantile among many ties, the value that nearly every estimate equals."""
    judges_lifts = False
    """Whether its replicates give the relative effect too."""

    def __init__(self, data: Measurements, options: Options) -> None:
        self.data, self.options = data, options

    @property
    @abstractmethod
    def baseline(self) -> float:
        """The difference that a lift of 1 would make, to first order."""

    @abstractmethod
    def simulate(self, design: Design, batch: Batch) -> Replicates: ...

    def width(self, design: Design) -> int:
        """About how many numbers it keeps for each arm, look and replicate."""
        return 4

    def cost(self, design: Design) -> float:
        """The cost of one replicate, in the units of `Design.cost`."""
        width, looks = self.width(design), self.data.looks
        return design.sums_cost((1 + width) * looks) * (1 + width) / 3 * (1 + looks) / 2

    def batch_size(self, design: Design) -> int:
        fitting = VALUES_PER_STEP // (self.width(design) * self.data.looks)
        return min(MAX_BATCH, max(LANES, fitting // LANES * LANES))

    def influence(self, look: int) -> Floats:
        """The influence function of the estimate, for one unit of each row. Its scale doesn't matter."""
        sample = self.data.seen(look)
        return sample.deviations() * (sample.counts > 0) if sample.has_level else np.zeros(len(sample.counts))

    def look_correlations(self) -> Floats:
        counts, influences = self.data.raw.counts, map(self.influence, range(self.data.looks))
        return np.array(
            [
                dot(earlier, later, counts)
                / (math.sqrt(dot(earlier, earlier, counts) * dot(later, later, counts)) or 1)
                for earlier, later in pairwise(influences)
            ]
        )

    def design_effect(self) -> float | None:
        """For a test that takes events as independent, the true variance over the one that it assumes."""
        return None
