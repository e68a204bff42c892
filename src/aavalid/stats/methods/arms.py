"""Tests that compare two arms' estimates by their variances, as a difference or as a relative lift."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from aavalid.stats.arrays import Floats
from aavalid.stats.engine.seeds import Batch, generator
from aavalid.stats.lifts import Arm, Lift, over_replicates
from aavalid.stats.limits import Effect
from aavalid.stats.methods.base import Estimates

Formula = Callable[[Arm, Arm], tuple[Floats, Floats, Floats | None]]
"""Gives the variances of control's and treatment's estimates, and the degrees of freedom."""

_NORMAL_FROM = 100  # From this many degrees of freedom, welch_z uses the normal distribution, as Statsig does.
_ROUNDING = 1e-12
_NOISE_STREAM = 2


@dataclass(frozen=True)
class ArmReplicates:
    control: Arm
    treatment: Arm
    formula: Formula
    lift: Lift
    batch: Batch
    bernoulli: tuple[Effect, ...] = ()
    """The effects under which the values count as a proportion, whose variance is p(1 - p)."""
    totals_are_counts: bool = False
    """A quantile has no total, so a minimum of data applies to the number of values."""
    correct: Callable[[Floats], Floats] = lambda statistics: statistics
    """Transforms the statistic of an absolute effect, as the skew correction does."""

    def estimates(self, lift: float = 0.0, effect: Effect = "absolute") -> Estimates:
        return self._compare(lift, effect, tests_truth=False)

    def estimates_of_truth(self, lift: float, effect: Effect) -> Estimates:
        return self._compare(lift, effect, tests_truth=True)

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def treated(self, lift: float) -> tuple[Arm, Arm]:
        """Control and treatment under a lift."""
        if not lift:
            return self.control, self.treatment
        return self.lift.treated_arms(self.control, self.treatment, lift, self._noise)

    @cached_property
    def _rounding(self) -> tuple[Floats, Floats]:
        """Each arm's sums may be the total minus the other arm's, so a level this near to zero is rounding error."""
        totals = [np.abs(arm.offset * arm.exposure) for arm in (self.treatment, self.control)]
        control, treatment = (
            _ROUNDING * (abs(arm.centre) + total / np.abs(arm.exposure))
            for arm, total in zip((self.control, self.treatment), totals, strict=True)
        )
        return control, treatment

    @cached_property
    def _control_total(self) -> Floats:
        return _total(self.control, self._rounding[0])

    @cached_property
    def _noise(self) -> Floats:
        return generator(self.batch.seed, _NOISE_STREAM).standard_normal(self.batch.size)

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def _compare(self, lift: float, effect: Effect, tests_truth: bool) -> Estimates:
        control, treatment = self.treated(lift)
        if effect in self.bernoulli:
            control, treatment = (
                replace(arm, variance=arm.variance * (1 - 1 / arm.size)) for arm in (control, treatment)
            )
        formula = _FOR_LIFTS.get(self.formula, self.formula) if effect == "relative" else self.formula
        control_variance, treatment_variance, freedom = formula(control, treatment)
        differences, base = treatment.offset - control.offset, np.abs(control.raw_level)
        truth: Floats | float = 0.0
        if tests_truth:
            control_change = control.offset - self.control.offset
            truth = over_replicates(treatment.offset - self.treatment.offset - control_change)
            if effect == "relative":
                truth = truth * base / np.abs(over_replicates(self.treatment.raw_level + control_change))
        defined = (control.size > 1) & (treatment.size > 1)
        if effect == "relative":
            control_variance = _in_lift(control, control_variance, treatment.raw_level / control.raw_level)
            defined &= ~(base <= self._rounding[0])
        errors = np.sqrt(control_variance + treatment_variance)
        statistics = np.where(defined & (errors > 0) & np.isfinite(errors), (differences - truth) / errors, np.nan)

        @cache
        @np.errstate(divide="ignore", invalid="ignore", over="ignore")
        def totals() -> tuple[Floats, Floats]:
            if self.totals_are_counts:
                return control.size, treatment.size
            return self._control_total, _total(treatment, self._rounding[1])

        return Estimates(
            differences / base if effect == "relative" else differences,
            statistics if effect == "relative" else self.correct(statistics),
            (control.size, treatment.size),
            freedom,
            lift_errors=errors / base,
            totals=totals,
        )


def _in_lift(control: Arm, variance: Floats, ratio: Floats) -> Floats:
    """Control's part in the lift's variance, by the delta method, times the square of its level.

    With covariates it is var(R y - prediction) / n, where R is the ratio of the arms' raw levels, as in GrowthBook.
    """
    if control.adjustment is None:
        return variance * ratio**2
    _, predicted, covariance = control.adjustment
    further = (ratio - 1) * (2 * ratio * covariance + (ratio - 1) * predicted)
    return np.asarray(variance * ratio**2 + further / control.size)


def _total(arm: Arm, rounding: Floats) -> Floats:
    return np.where(np.abs(arm.raw_level) <= rounding, 0, arm.raw_level * arm.exposure)


def normal(control: Arm, treatment: Arm) -> tuple[Floats, Floats, None]:
    return control.variance / control.size, treatment.variance / treatment.size, None


def welch(control: Arm, treatment: Arm) -> tuple[Floats, Floats, Floats]:
    """Unpooled variances, with the Welch-Satterthwaite degrees of freedom."""
    of_control, of_treatment, _ = normal(control, treatment)
    share = of_control / (of_control + of_treatment)
    return of_control, of_treatment, 1 / (share**2 / (control.size - 1) + (1 - share) ** 2 / (treatment.size - 1))


def welch_z(control: Arm, treatment: Arm) -> tuple[Floats, Floats, Floats]:
    of_control, of_treatment, freedom = welch(control, treatment)
    return of_control, of_treatment, np.where(freedom >= _NORMAL_FROM, np.inf, freedom)


def student(control: Arm, treatment: Arm) -> tuple[Floats, Floats, Floats]:
    freedom = control.size + treatment.size - 2
    pooled = (control.variance * (control.size - 1) + treatment.variance * (treatment.size - 1)) / freedom
    return pooled / control.size, pooled / treatment.size, freedom


def proportions(control: Arm, treatment: Arm) -> tuple[Floats, Floats, None]:
    total = control.size + treatment.size
    rate = control.centre + (control.offset * control.size + treatment.offset * treatment.size) / total
    return rate * (1 - rate) / control.size, rate * (1 - rate) / treatment.size, None


def cluster_robust(control: Arm, treatment: Arm) -> tuple[Floats, Floats, None]:
    """CR1, as statsmodels has it for a regression of the events on their arm."""
    clusters, events = control.size + treatment.size, control.exposure + treatment.exposure
    factor = clusters / (clusters - 1) * (events - 1) / (events - 2)
    of_control, of_treatment = (factor * arm.variance * (arm.size - 1) / arm.size**2 for arm in (control, treatment))
    return of_control, of_treatment, None


FORMULAS: dict[str, Formula] = {each.__name__: each for each in (welch, welch_z, student, proportions, cluster_robust)}
# Pooling the variances assumes equal arms, which the delta method for a lift does not.
_FOR_LIFTS: dict[Formula, Formula] = {student: welch, proportions: welch}
