"""Tests that compare each arm's estimate and variance: Welch, Student, z and the skew-corrected test."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from aavalid.stats.arrays import Floats
from aavalid.stats.limits import Alternative
from aavalid.stats.methods.base import Statistics

Formula = Literal["welch", "student", "z", "skew_corrected", "normal"]


@dataclass(frozen=True)
class Arm:
    """One arm in each split. The estimate is `centre + offset`, kept apart so that a large centre costs no digits."""

    size: Floats
    centre: float
    offset: Floats
    variance: Floats
    """Of one unit, so that the estimate's is `variance / size`."""

    def scaled(self, lift: float) -> "Arm":
        offset = self.offset + lift * (self.centre + self.offset)
        return replace(self, offset=offset, variance=self.variance * (1 + lift) ** 2)


@dataclass(frozen=True)
class ArmReplicates:
    control: Arm
    treatment: Arm
    formula: Formula
    alternative: Alternative
    inject: Callable[[Arm, float], Arm]
    effect: Callable[[float], float]
    """The true difference that a lift makes."""
    pooled_skewness: Floats | float = 0.0

    def estimates(self, lift: float = 0.0) -> Statistics:
        return self._compare(lift, hypothesis=0.0)

    def coverage(self, lift: float, alpha: float) -> float:
        """The interval is the set of differences that the test doesn't reject."""
        return self._compare(lift, hypothesis=self.effect(lift)).accepted_share(alpha)

    @np.errstate(divide="ignore", invalid="ignore")
    def _compare(self, lift: float, hypothesis: float) -> Statistics:
        control, treatment = self.control, self.inject(self.treatment, lift) if lift else self.treatment
        differences = treatment.offset - control.offset
        variance, freedom = _VARIANCES[self.formula](control, treatment)
        defined = (variance > 0) & np.isfinite(variance) & (control.size > 1) & (treatment.size > 1)
        statistics = np.where(defined, (differences - hypothesis) / np.sqrt(variance), np.nan)
        if self.formula == "skew_corrected":
            statistics = _hall(statistics, self.pooled_skewness, control.size, treatment.size)
        return Statistics(differences, statistics, freedom, self.alternative)


def _welch(control: Arm, treatment: Arm) -> tuple[Floats, Floats]:
    """With the Welch-Satterthwaite degrees of freedom."""
    variance, _ = _unpooled(control, treatment)
    share = control.variance / control.size / variance
    return variance, 1 / (share**2 / (control.size - 1) + (1 - share) ** 2 / (treatment.size - 1))


def _student(control: Arm, treatment: Arm) -> tuple[Floats, Floats]:
    freedom = control.size + treatment.size - 2
    pooled = (control.variance * (control.size - 1) + treatment.variance * (treatment.size - 1)) / freedom
    return pooled * (1 / control.size + 1 / treatment.size), freedom


def _proportions(control: Arm, treatment: Arm) -> tuple[Floats, None]:
    total = control.size + treatment.size
    rate = control.centre + (control.offset * control.size + treatment.offset * treatment.size) / total
    return rate * (1 - rate) * (1 / control.size + 1 / treatment.size), None


def _unpooled(control: Arm, treatment: Arm) -> tuple[Floats, None]:
    return control.variance / control.size + treatment.variance / treatment.size, None


def _hall(t: Floats, skewness: Floats | float, control_size: Floats, treatment_size: Floats) -> Floats:
    """Hall's (1992) monotone cubic, which removes the skewness of t. Per-arm skewness is too noisy, so it is pooled."""
    g = skewness * (treatment_size**-2 - control_size**-2) / (1 / treatment_size + 1 / control_size) ** 1.5
    return np.asarray(t + g * t**2 / 3 + g**2 * t**3 / 27 + g / 6)


_VARIANCES: dict[Formula, Callable[[Arm, Arm], tuple[Floats, Floats | None]]] = {
    "welch": _welch,
    "skew_corrected": _welch,
    "student": _student,
    "z": _proportions,
    "normal": _unpooled,
}
