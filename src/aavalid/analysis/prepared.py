"""A metric as its test sees it: sorted, capped, transformed and adjusted, ready to be simulated."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from aavalid.analysis.caps import capped
from aavalid.errors import DataError
from aavalid.model.metric_data import Factor, MetricData
from aavalid.model.settings import MetricSettings
from aavalid.model.splits import Comparison
from aavalid.stats.adjustment import Covariate, adjusted
from aavalid.stats.arrays import Floats
from aavalid.stats.designs.base import Allocation, Units
from aavalid.stats.engine.seeds import Seed
from aavalid.stats.methods.arms import Formula
from aavalid.stats.methods.base import Test
from aavalid.stats.methods.means import Lifted, MeanTest, NaiveTest, ProportionTest, RatioTest
from aavalid.stats.methods.quantiles import MoodTest, PriceBonettTest
from aavalid.stats.methods.ranks import RankTest
from aavalid.stats.sample import Sample, collapse
from aavalid.stats.shape import Shape
from aavalid.stats.simulation import Experiment

# Cubes of anything between these, summed over billions of IDs, stay within float64.
_MAGNITUDES = (1e-90, 1e90)
_FORMULAS: dict[str, Formula] = {"student": "student", "z": "z", "skew_corrected": "skew_corrected"}


class Purpose(IntEnum):
    """Each has its own random stream, so that a remedy is confirmed on splits that played no part in choosing it."""

    VERDICT = 0
    CAUSE = 1
    SEARCH = 2
    CONFIRMATION = 3
    SAFE_RANGE = 4


@dataclass(frozen=True)
class PreparedMetric:
    data: MetricData
    settings: MetricSettings
    observed: Sample
    """After caps, before any transform or adjustment."""
    covariates: tuple[Covariate, ...]
    uncapped: Sample

    @classmethod
    def of(cls, data: MetricData, settings: MetricSettings) -> Self:
        if len(data.values) == 0:
            raise DataError("there are no IDs to split")
        covariates = [data.pre_experiment[name] for name in settings.covariates]
        optional = [data.denominators, data.event_squares if settings.test == "naive" else None]
        columns, counts = collapse(
            [
                data.values,
                *(column for column in optional if column is not None),
                *(column.codes.astype(float) if isinstance(column, Factor) else column for column in covariates),
            ],
            data.counts,
        )
        for column in columns:
            largest = max(column.max(), -column.min())
            if largest and not _MAGNITUDES[0] < largest < _MAGNITUDES[1]:
                raise DataError(f"the largest value is {largest:.3g}; rescale it to between 1e-90 and 1e90")
        values, *others = columns
        sample = Sample(values, counts, *(None if column is None else others.pop(0) for column in optional))
        kinds = [isinstance(column, Factor) for column in covariates]
        return cls(data, settings, capped(sample, settings), tuple(map(Covariate, others, kinds)), sample)

    def changed(self, **changes: Any) -> Self:
        """The same data under other settings. Raises ValueError if they make no sense together."""
        settings = MetricSettings(**self.settings.written() | changes)
        if settings.covariates != self.settings.covariates:
            return self.of(self.data, settings)
        return replace(self, settings=settings, observed=capped(self.uncapped, settings))

    def without(self, rows: NDArray[np.intp]) -> Self:
        kept = np.delete(np.arange(len(self.observed.counts)), rows)
        covariates = tuple(replace(covariate, values=covariate.values[kept]) for covariate in self.covariates)
        observed = self.observed.at(kept)
        return replace(self, observed=observed, uncapped=observed, covariates=covariates)

    def copied(self, times: int) -> Self:
        """Every ID that many times over."""
        observed = replace(self.observed, counts=self.observed.counts * times)
        return replace(self, observed=observed, uncapped=observed)

    @cached_property
    def tested(self) -> Sample:
        values = self.observed.values
        if self.settings.transform and (outside := int(self.observed.counts[values <= -1].sum())):
            raise DataError(
                f"log1p needs values above -1, but {outside:,} of the IDs' are not (the least is {values.min():g}); "
                "set `lower_cap: 0`, or leave out the transform"
            )
        return adjusted(self.unadjusted(), self.covariates) if self.covariates else self.unadjusted()

    @cached_property
    def is_binary(self) -> bool:
        values = self.observed.values
        return not self.settings.is_ratio and values.max() == 1 and bool(((values == 0) | (values == 1)).all())

    @cached_property
    def untestable_reason(self) -> str | None:
        """Why no split could give a p-value, if that is so."""
        if not self.observed.has_level:
            return "the denominator adds up to zero"
        if not _is_constant(self.tested):
            return None
        if self.observed.ids == 1:
            return "there is only one ID"
        if _is_constant(self.uncapped):
            return f"every ID has the same {'ratio' if self.settings.is_ratio else 'value'}, {self.uncapped.level:g}"
        if not _is_constant(self.observed):
            return "the covariates predict every value exactly, so they can't predate the experiment"
        reason = f"the cap makes every value {self.observed.level:g}"
        if self.observed.level == 0 and self.settings.cap_among == "all":
            share = self.uncapped.counts[self.uncapped.values != 0].sum() / self.uncapped.ids
            reason += f", since only {100 * share:.2g}% of IDs are non-zero; set `cap_among: nonzero`"
        return reason

    @cached_property
    def test(self) -> Test:
        settings, sample, alternative = self.settings, self.tested, self.settings.alternative
        formula = _FORMULAS.get(settings.test, "welch")
        if settings.has_custom_test:
            return self._own_test()
        if settings.quantile is not None:
            return (PriceBonettTest if settings.test == "price_bonett" else MoodTest)(
                sample, settings.quantile, alternative
            )
        if settings.test == "mann_whitney":
            return RankTest(sample, alternative)
        if settings.test == "z" and not self.is_binary:
            raise DataError("test: z compares proportions, but there are values other than 0 and 1; use test: welch")
        if self.is_binary:
            return (MeanTest if self.covariates or settings.transform else ProportionTest)(sample, formula, alternative)
        kind = NaiveTest if settings.test == "naive" else RatioTest if settings.is_ratio else MeanTest
        return kind(
            sample, formula, alternative, self._lift_effects() if settings.is_capped or settings.transform else None
        )

    def planned_size(self, comparison: Comparison) -> float:
        """The number of IDs in all arms."""
        return self.settings.size or self.observed.ids * comparison.all_arms / 100

    def experiment(self, comparison: Comparison, size: float | None = None) -> Experiment:
        settings = self.settings
        per_id = (size or self.planned_size(comparison)) / self.observed.ids
        control, treatment = (per_id * arm / comparison.all_arms for arm in (comparison.control, comparison.treatment))
        rows = getattr(self.test, "counts", self.tested.counts)
        design = settings.design.build(Units(rows), Allocation(control, treatment, resampled=per_id > 1 + 1e-9))
        return Experiment(self.test, design, settings.alpha, settings.alternative, settings.limits)

    def seed(self, purpose: Purpose, *stream: int) -> Seed:
        return self.settings.seed, purpose.value, *stream

    @np.errstate(divide="ignore", invalid="ignore")
    def unadjusted(self, lift: float = 0.0) -> Sample:
        """Lifted, capped and transformed."""
        sample = capped(self.uncapped, self.settings, lift) if lift else self.observed
        return replace(sample, values=np.log1p(sample.values)) if self.settings.transform else sample

    def _lift_effects(self) -> Lifted:
        unadjusted = replace(self).unadjusted  # Of a copy: a cycle through `test` would keep the arrays in memory.

        @cache
        @np.errstate(invalid="ignore")
        def moments(lift: float) -> tuple[float, float]:
            sample = unadjusted(lift)
            return sample.level, Shape.of(sample).spread

        return lambda lift: (moments(lift)[0] - moments(0)[0], moments(lift)[1] / moments(0)[1])

    def _own_test(self) -> Test:
        from aavalid.analysis.custom_test import CustomTest  # pandas is slow to import, and nothing else here needs it.

        settings, sample = self.settings, self.unadjusted()
        columns: dict[str, NDArray[Any]] = {settings.value_name: sample.values}
        if sample.denominators is not None:
            columns[settings.denominator_name] = sample.denominators
        for name, covariate in zip(settings.covariates, self.covariates, strict=True):
            source = self.data.pre_experiment[name]
            columns[name] = covariate.values
            if isinstance(source, Factor):
                columns[name] = np.array(source.levels)[covariate.values.astype(int)]
        return CustomTest(settings.test, columns, self.tested, None if self.is_binary else replace(self).unadjusted)


def _is_constant(sample: Sample) -> bool:
    """Up to rounding: 0.1 + 0.2 and 0.3 are one value."""
    if sample.event_squares is not None and sample.event_squares.any():
        return False
    spread: Floats = sample.values if sample.denominators is None else sample.deviations()
    return bool(np.ptp(spread) <= 2e-15 * max(sample.values.max(), -sample.values.min()))
