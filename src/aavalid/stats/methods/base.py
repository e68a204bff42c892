"""A test's outcome on each of many splits, and what a test must offer to be simulated."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import special

from aavalid.stats.arrays import Floats
from aavalid.stats.designs.base import Design
from aavalid.stats.engine.seeds import Batch
from aavalid.stats.limits import Alternative


class Estimates(Protocol):
    @property
    def differences(self) -> Floats:
        """Treatment minus control."""

    @property
    def is_loss(self) -> NDArray[np.bool_]:
        """Whether the test leans towards treatment being lower."""

    def p_values(self) -> Floats:
        """NaN where the test is undefined."""

    def significant(self, alpha: float) -> NDArray[np.bool_]: ...


class Replicates(Protocol):
    """A batch of simulated splits, into which a lift can be injected."""

    def estimates(self, lift: float = 0.0) -> Estimates: ...

    def coverage(self, lift: float, alpha: float) -> float | None:
        """How often the test's interval holds the injected effect, if it has an interval."""


class Test(Protocol):
    @property
    def baseline(self) -> float:
        """The difference that a lift of 1 would make, to first order."""

    def simulate(self, design: Design, batch: Batch) -> Replicates: ...

    def cost(self, design: Design) -> float:
        """A rough cost that depends on the data alone, so that work can be budgeted without reading a clock."""


@dataclass(frozen=True)
class Statistics:
    """Estimates whose statistics follow Student's t, or with no degrees of freedom the normal distribution."""

    differences: Floats
    statistics: Floats
    degrees_of_freedom: Floats | None
    alternative: Alternative
    continuity: Floats | float = 0.0

    @property
    def is_loss(self) -> NDArray[np.bool_]:
        return self.statistics < 0

    def p_values(self) -> Floats:
        return self._p_values(slice(None))

    def significant(self, alpha: float) -> NDArray[np.bool_]:
        # The t distribution is slow. Its p-value is never below the normal one, nor above that at the least freedom.
        extremity, tail = self._extremity(), alpha / self._sides
        significant: NDArray[np.bool_] = extremity > -special.ndtri(tail)
        if self.degrees_of_freedom is not None and significant.any():
            unsure = significant & (extremity <= -special.stdtrit(self.degrees_of_freedom[significant].min(), tail))
            significant[unsure] = self._p_values(unsure) < alpha
        return significant

    def accepted_share(self, alpha: float) -> float:
        return 1 - float(self.significant(alpha).sum() / max(1, np.isfinite(self.statistics).sum()))

    @property
    def _sides(self) -> int:
        return 2 if self.alternative == "two-sided" else 1

    def _extremity(self) -> Floats:
        if self.alternative == "two-sided":
            return np.abs(self.statistics) - self.continuity
        return (self.statistics if self.alternative == "greater" else -self.statistics) - self.continuity

    def _p_values(self, splits: slice | NDArray[np.bool_]) -> Floats:
        extremity, freedom = self._extremity()[splits], self.degrees_of_freedom
        tail = special.ndtr(-extremity) if freedom is None else special.stdtr(freedom[splits], -extremity)
        return np.minimum(self._sides * tail, 1.0)
