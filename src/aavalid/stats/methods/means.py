"""Means and ratios: the per-ID columns that each test needs, and how their sums become arms."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from aavalid.errors import DataError
from aavalid.stats.arm_sums import Tables, arm_sums, has_own_caps
from aavalid.stats.arrays import Floats, dot
from aavalid.stats.capped_lift import lift_on_tested
from aavalid.stats.designs.base import Design
from aavalid.stats.engine.seeds import Batch
from aavalid.stats.lifts import Arm, Lift
from aavalid.stats.limits import Effect
from aavalid.stats.measurements import Measurements
from aavalid.stats.methods.arms import FORMULAS, ArmReplicates, Formula
from aavalid.stats.methods.base import Options, Replicates, Test
from aavalid.stats.methods.moments import Moments, Refit
from aavalid.stats.sample import Sample

_FLIPS_PER_TAIL_ENTRY = 1_500
_FLIPS_PER_SOLVED_NUMBER = 300


class MeanTest(Test):
    """A ratio R is tested by the delta method: it has the variance of the mean of (x - R y) / mean(y)."""

    judges_lifts = True

    def __init__(self, data: Measurements, options: Options, formula: str = "welch") -> None:
        super().__init__(data, options)
        self.formula, self.centre = FORMULAS[formula], data.final.centre
        self.is_adjusted, self.is_ratio = bool(data.raw.covariates), data.raw.denominators is not None
        self.base = 1 + self.is_adjusted + self.is_ratio
        """The number of variables per unit: the value, any CUPED prediction, and any denominator."""
        self._tables: dict[bool, Tables] = {False: {}, True: {}}

    @cached_property
    def lift(self) -> Lift:
        return lift_on_tested(self.data)

    @property
    def baseline(self) -> float:
        return self.lift.baseline(self.data.final.level)

    def simulate(self, design: Design, batch: Batch) -> Replicates:
        refit = self.refit(design)
        if refit:
            refit.require_fitting()
        sums = arm_sums(
            self.data, lambda sample, _: self.columns(sample, refit), design, batch, self._tables[bool(refit)]
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.from_sums(sums, design, batch)

    def columns(self, sample: Sample, refit: Refit | None = None) -> list[Floats]:
        optional = (sample.predictions, sample.denominators)
        variables = [sample.deviations(about=self.centre), *(column for column in optional if column is not None)]
        variables += refit.terms(sample) if refit else []
        by_level = refit.level_columns(sample, variables) if refit else []
        return [*Moments.columns(variables), *self.further_columns(variables[0]), *by_level]

    def further_columns(self, centred: Floats) -> list[Floats]:
        return []

    def from_sums(self, sums: Floats, design: Design, batch: Batch) -> Replicates:
        return self.from_moments(self.moments(sums, design), batch)

    def moments(self, sums: Floats, design: Design) -> Moments:
        refit = self.refit(design)
        moments = Moments.of(sums, refit.variables if refit else self.base)
        return refit.apply(moments, refit.by_level(moments, sums)) if refit else moments

    def from_moments(self, moments: Moments, batch: Batch) -> ArmReplicates:
        return self.compared(self._arm(moments, 0), self._arm(moments, 1), self.formula, batch)

    def compared(self, control: Arm, treatment: Arm, formula: Formula, batch: Batch) -> ArmReplicates:
        bernoulli: tuple[Effect, ...] = ()
        if self.options.is_binary and not self.is_adjusted and not self.data.takes_logs:
            bernoulli = ("relative", "absolute") if self.options.as_platforms else ("relative",)
        return ArmReplicates(control, treatment, formula, self.lift, batch, bernoulli)

    def width(self, design: Design) -> int:
        refit = self.refit(design)
        return Moments.width(refit.variables) + refit.level_width if refit else Moments.width(self.base)

    def cost(self, design: Design) -> float:
        further, data = 0.0, self.data
        if has_own_caps(data, design):
            lower, upper = data.caps.percentiles
            capped = ((lower or 0) + 1 - (upper or 1)) * data.units.total
            entries = min(len(data.raw.counts), capped * min(1, design.allocation.enrolled) + 100)
            further += _FLIPS_PER_TAIL_ENTRY * entries * self.base
        if self.refit(design):
            further += _FLIPS_PER_SOLVED_NUMBER * self.width(design)
        return super().cost(design) + further * data.looks

    def refit(self, design: Design) -> Refit | None:
        return Refit(self.data.final, self.base) if self.is_adjusted and not design.allocation.enrols_everyone else None

    def _arm(self, moments: Moments, arm: int) -> Arm:
        size, sums, products = moments.size[arm], moments.sums[arm], moments.products[arm]
        exposure = sums[..., -1] if self.is_ratio else size
        offsets = sums / exposure[..., None]

        def covariance(left: int, right: int) -> Floats:
            gross = products[..., left, right]
            if self.is_ratio:
                gross = gross + offsets[..., left] * offsets[..., right] * products[..., -1, -1]
                spread = (
                    gross
                    - offsets[..., left] * products[..., right, -1]
                    - offsets[..., right] * products[..., left, -1]
                )
            else:
                spread = gross - sums[..., left] * offsets[..., right]
            spread = without_rounding(spread, gross) if left == right else spread
            return np.asarray(spread / (size - 1) * (size / exposure) ** 2)

        adjustment = (offsets[..., 1], covariance(1, 1), covariance(0, 1)) if self.is_adjusted else None
        return Arm(size, self.centre, offsets[..., 0], covariance(0, 0), exposure, adjustment)


class ProportionTest(MeanTest):
    def __init__(self, data: Measurements, options: Options) -> None:
        if not options.is_binary:
            raise DataError("test: z compares proportions, but there are values other than 0 and 1; use test: welch")
        super().__init__(data, options, "proportions")


class SkewCorrectedTest(MeanTest):
    """Welch's t through Hall's (1992) monotone cubic. Each arm's skewness is too noisy, so the pooled one is used."""

    def __init__(self, data: Measurements, options: Options) -> None:
        super().__init__(data, options)
        if self.is_ratio:  # The correction needs the skewness of the deviations from the overall ratio.
            self.centre = data.final.level

    def further_columns(self, centred: Floats) -> list[Floats]:
        return [centred * centred * centred]

    def from_sums(self, sums: Floats, design: Design, batch: Batch) -> ArmReplicates:
        refit = self.refit(design)
        variables, pooled = refit.variables if refit else self.base, sums[0] + sums[1]
        mean, square, cube = pooled[[1, 1 + variables, 1 + Moments.width(variables)]] / pooled[0]
        skewness = (cube - 3 * mean * square + 2 * mean**3) / (square - mean**2) ** 1.5
        control, treatment = sums[:2, 0]
        g = skewness * (treatment**-2 - control**-2) / (1 / treatment + 1 / control) ** 1.5
        return replace(
            self.from_moments(self.moments(sums, design), batch),
            correct=lambda t: t + g * t**2 / 3 + g**2 * t**3 / 27 + g / 6,
        )


class NaiveTest(MeanTest):
    """Welch's test on events, as if each had been randomised alone."""

    def columns(self, sample: Sample, refit: Refit | None = None) -> list[Floats]:
        return self._about(sample, self.centre)

    def from_sums(self, sums: Floats, design: Design, batch: Batch) -> ArmReplicates:
        control, treatment = (
            Arm(
                events,
                self.centre,
                total / events,
                without_rounding(squares - total**2 / events, squares) / (events - 1),
                events,
            )
            for _, total, squares, events in sums[:2]
        )
        return self.compared(control, treatment, self.formula, batch)

    def design_effect(self) -> float:
        sample = self.data.final
        deviations, squares, _ = self._about(sample, sample.level)
        return dot(deviations, deviations, sample.counts) / dot(squares, sample.counts)

    @staticmethod
    def _about(sample: Sample, centre: float) -> list[Floats]:
        assert sample.denominators is not None
        assert sample.event_squares is not None
        deviations = sample.deviations(about=centre)
        squares = sample.event_squares + deviations * deviations / np.maximum(sample.denominators, 1)
        return [deviations, squares, sample.denominators]


def without_rounding(spread: Floats, gross: Floats) -> Floats:
    """Zero where a sum of squared deviations is only rounding error, which means that the arm is constant."""
    return np.where(spread > 1e-14 * gross, spread, 0)
