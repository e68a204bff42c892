"""A team's custom test, called with each arm's rows in each replicate."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from aavalid.analysis.calling import CustomFunction
from aavalid.errors import DataError
from aavalid.model.metric_data import Factor, MetricData
from aavalid.model.settings import MetricSettings
from aavalid.stats.arm_sums import has_own_caps
from aavalid.stats.arrays import Counts, Floats, Positions
from aavalid.stats.capped_lift import lift_on_tested
from aavalid.stats.designs.base import Design
from aavalid.stats.engine.seeds import Batch, generator
from aavalid.stats.lifts import lift_on_raw
from aavalid.stats.limits import Effect
from aavalid.stats.measurements import Measurements
from aavalid.stats.methods.base import Estimates, Options, Test
from aavalid.stats.sample import Sample

MAX_CUSTOM_IDS = 20_000_000
_REPLICATES_WITH_LIFT = 300
_FLIPS_PER_CALL, _FLIPS_PER_ROW = 2e7, 2_000


class CustomTest(Test):
    """The frames hold capped and transformed values, and covariates as they are. Differences are adjusted for those."""

    def __init__(
        self,
        data: Measurements,
        options: Options,
        function: CustomFunction,
        settings: MetricSettings,
        source: MetricData,
    ) -> None:
        super().__init__(data, options)
        self.function, self._settings = function, settings
        self._lift = lift_on_raw(data)
        columns = (source.pre_experiment[name] for name in settings.covariate_names)
        self._levels = [np.array(column.levels) if isinstance(column, Factor) else None for column in columns]

    @property
    def baseline(self) -> float:
        return lift_on_tested(self.data).baseline(self.data.final.level)

    def simulate(self, design: Design, batch: Batch) -> "CustomReplicates":
        if (rows := round(self.data.units.total * max(1, design.allocation.enrolled))) > MAX_CUSTOM_IDS:
            raise DataError(
                f"a custom test can be given at most {MAX_CUSTOM_IDS:,} IDs, and this needs {rows:,}; set `size`"
            )
        return CustomReplicates(self, design, batch)

    def cost(self, design: Design) -> float:
        rows = self.data.units.total * max(1, design.allocation.enrolled)
        return (_FLIPS_PER_CALL + _FLIPS_PER_ROW * rows) * self.data.looks

    def compare(self, look: int, counts: Counts, lift: float, own_caps: bool, rng: np.random.Generator) -> list[float]:
        """The p-value, the difference and the arms' sizes in one replicate, given its counts as (arm, row)."""
        data, (known, present) = self.data, self._by_look[look]
        rows = [np.repeat(present, arm[present]) for arm in counts[:2]]
        if len(present) < known.ids:  # Otherwise equal rows would be next to each other in the frame.
            rows = [rng.permutation(arm) for arm in rows]
        control, treatment = (replace(known.at(arm), counts=np.ones(len(arm), np.int64)) for arm in rows)
        if lift:
            treatment = replace(treatment, values=self._lift.treated_values(treatment.values, lift, rng))
        bounds = data.bounds[look]
        if lift and data.caps.has_percentile and data.members is None and not data.given_bounds:
            # Treated IDs move the cap. The IDs of any other arms stay as they are.
            values, others = np.append(treatment.values, known.values), counts.sum(axis=0) - counts[1]
            pooled = Sample(values, np.append(treatment.counts, others * (known.counts > 0)))
            bounds = np.stack([data.caps.bounds(pooled)[0], bounds[1]])
        elif own_caps:
            bounds = data.caps.bounds(replace(known, counts=counts.sum(axis=0) * (known.counts > 0)))
        arms = [data.unadjusted(arm, bounds) for arm in (control, treatment)]
        p_value = difference = _level(data.adjusted(arms[1], look)) - _level(data.adjusted(arms[0], look))
        if math.isfinite(difference):
            p_value = float(self.function.p_values(self._frame(arms[0]), self._frame(arms[1])))
        return [p_value, difference, *map(len, rows)]

    @cached_property
    def _by_look(self) -> list[tuple[Sample, Positions]]:
        """The raw values and the rows in the analysis. Those are shuffled, for a test that buckets rows by position."""
        samples, rng = map(self.data.known, range(self.data.looks)), generator((0,))
        return [(known, rng.permutation(np.flatnonzero(self.data.of_members(known).counts))) for known in samples]

    def _frame(self, sample: Sample) -> pd.DataFrame:
        settings = self._settings
        columns = {settings.value_name: sample.values}
        if sample.denominators is not None:
            columns[settings.denominator_name] = sample.denominators
        for name, covariate, levels in zip(settings.covariate_names, sample.covariates, self._levels, strict=True):
            columns[name] = covariate.values if levels is None else levels[covariate.values.astype(int)]
        return pd.DataFrame(columns, copy=False)


def _level(sample: Sample) -> float:
    """NaN for an arm that is too small to test."""
    return sample.level if sample.ids > 1 and sample.has_level else math.nan


@dataclass(frozen=True)
class CustomReplicates:
    test: CustomTest
    design: Design
    batch: Batch

    def estimates(self, lift: float = 0.0, effect: Effect = "absolute") -> Estimates:
        test, data, found = self.test, self.test.data, []
        batch = self.batch._replace(size=min(self.batch.size, _REPLICATES_WITH_LIFT)) if lift else self.batch
        rows, own_caps, rng = np.arange(len(data.raw.counts)), has_own_caps(data, self.design), generator(batch.seed)
        for part in batch.parts(self.design.replicates_per_draw()):  # One thread: the test may not be thread-safe.
            drawn = self.design.draw(part)
            for step in drawn.steps(part.size, len(rows)):
                for counts in np.moveaxis(drawn.counts(rows, step), -1, 0):
                    found.append([test.compare(look, counts, lift, own_caps, rng) for look in range(data.looks)])
        table: Floats = np.transpose(found)
        p_values, differences, control_size, treatment_size = table
        return test.function.estimates(p_values, differences, (control_size, treatment_size), is_lifted=bool(lift))

    def estimates_of_truth(self, lift: float, effect: Effect) -> None:
        return None
