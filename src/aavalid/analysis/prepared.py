"""A metric's data and settings, put together as the method, design and rule that the settings name."""

from copy import copy
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, Self

import numpy as np

from aavalid.analysis.calling import CustomFunction
from aavalid.analysis.ordering import ordered
from aavalid.analysis.sums_test import SumsTest
from aavalid.errors import DataError
from aavalid.model.caps import Percentile
from aavalid.model.metric_data import MetricData
from aavalid.model.results import rounded
from aavalid.model.settings import MetricSettings
from aavalid.model.splits import Comparison
from aavalid.stats.arrays import Flags, Positions, dot
from aavalid.stats.caps import Caps
from aavalid.stats.designs.base import Allocation, Design
from aavalid.stats.engine.seeds import Batch, Seed
from aavalid.stats.measurements import LAST, Measurements
from aavalid.stats.methods.base import Options, Test
from aavalid.stats.rules.base import Rule, RuleOptions
from aavalid.stats.sample import Sample
from aavalid.stats.simulation import Experiment

_DAYS_BETWEEN_LOOKS = {"daily": 1, "weekly": 7}
_ROUNDING_STEPS = 9  # Values that differ by so few units in their last place are one value: 0.1 + 0.2 and 0.3.
_PERFECT_FIT = 1e-9
_PILOT_REPLICATES = 64  # Only their standard errors are read, and those vary little.
_FAR_NOISIER = 5  # A lift whose standard error is this many minimum lifts is never both significant and a draw.


class Purpose(IntEnum):
    """Each has its own random stream, so that a remedy is confirmed on replicates that had no part in choosing it."""

    VERDICT = 0
    CAUSE = 1
    SEARCH = 2
    CONFIRMATION = 3
    SAFE_RANGE = 4
    PILOT = 5


@dataclass(frozen=True)
class PreparedMetric:
    data: MetricData
    settings: MetricSettings
    rows: Measurements
    """The data in order, which most changes of settings can reuse."""
    population: "tuple[PreparedMetric, Flags] | None" = None
    """For a segment, the whole metric, and which rows of its data are the segment's."""

    @classmethod
    def of(cls, data: MetricData, settings: MetricSettings, population: "tuple[Self, Flags] | None" = None) -> Self:
        if len(data.values) == 0:
            raise DataError("there are no IDs to split")
        return cls(data, settings, ordered(data, settings), population)

    def changed(self, **changes: Any) -> Self:
        """The same data under other settings. Raises ValueError if they make no sense together."""
        settings = self.settings.changed(changes)
        population = self.population and (self.population[0].changed(**changes), self.population[1])
        rows = self.rows if _ordering(settings) == _ordering(self.settings) else ordered(self.data, settings)
        return replace(self, settings=settings, rows=rows, population=population)

    def without(self, rows: Positions) -> Self:
        """Some rows of `measurements` left out. The others keep their caps."""
        members = np.ones(len(self.rows.raw.counts), bool)
        members[rows] = False
        return self._alone(replace(self.rows, members=members))

    @cached_property
    def under_fixed_caps(self) -> Self:
        """With the caps of all the IDs in every replicate, whichever IDs it enrols."""
        return self._alone(self.rows)

    @cached_property
    def variants(self) -> dict[str, Self | None]:
        """This metric under the changes that its segments have tried, by their names."""
        return {}

    def copied(self, times: int) -> Self:
        """Every ID that many times over."""
        return self._alone(replace(self.rows, raw=replace(self.rows.raw, counts=self.rows.raw.counts * times)))

    def _alone(self, rows: Measurements) -> Self:
        return replace(self, rows=replace(rows, given_bounds=self.measurements.bounds), population=None)

    @cached_property
    def measurements(self) -> Measurements:
        bounds = self.population[0].measurements.bounds if self.population else self.rows.given_bounds
        return replace(self._under_settings(self.rows), given_bounds=bounds)

    @cached_property
    def ids(self) -> int:
        return self.observed.ids

    @cached_property
    def observed(self) -> Sample:
        """After caps, before any transform or adjustment."""
        data = self.measurements
        return data.caps.apply(data.of_members(data.raw), data.bounds[LAST])

    @cached_property
    def tested(self) -> Sample:
        data = self.measurements
        for look in range(data.looks) if data.takes_logs else ():
            sample = data.caps.apply(data.known(look), data.bounds[look])
            values = sample.values
            if outside := int(sample.counts[values <= -1].sum()):
                raise DataError(
                    f"log1p needs values above -1, but {outside:,} of them are not "
                    f"(the least is {rounded(values.min()):g}); set `lower_cap: 0`, or leave out the transform"
                )
        return data.final

    @cached_property
    def is_binary(self) -> bool:
        values = self.observed.values
        return not self.settings.is_ratio and values.max() == 1 and bool(((values == 0) | (values == 1)).all())

    @cached_property
    def untestable_reason(self) -> str | None:
        """Why no replicate could give a p-value, if that is so."""
        raw, observed = self.measurements.of_members(self.measurements.raw), self.observed
        if not observed.has_level:
            return "there are no events" if self.settings.per == "event" else "the denominator adds up to zero"
        if observed.ids == 1:
            return "there is only one ID"
        if events := self.measurements.events:
            return None if np.ptp(events.values) else f"every event has the same value, {rounded(events.values[0]):g}"
        if self._is_constant(raw):
            return f"every ID has the same {'ratio' if self.settings.is_ratio else 'value'}, {rounded(raw.level):g}"
        if self.settings.is_capped and self._is_constant(observed):
            reason = f"the cap makes every value {rounded(observed.level):g}"
            if observed.level == 0 and self.settings.cap_among == "all":
                share = raw.counts[raw.values != 0].sum() / raw.ids
                reason += f", since only {100 * share:.2g}% of IDs are non-zero; set `cap_among: nonzero`"
            return reason
        predictions = self.tested.predictions
        if predictions is not None and _spread(self.tested) <= _PERFECT_FIT * np.ptp(predictions):
            return "the covariates predict every value exactly, so they can't predate the experiment"
        return None

    @cached_property
    def test(self) -> Test:
        return self._test_of(self.measurements)

    @cached_property
    def rule(self) -> Rule:
        settings, days = self.settings, np.array(self.measurements.look_days) + 1
        # A sum or a count that happens to be 0 or 1, or that is capped at 1, is not a conversion.
        is_yes_or_no = settings.aggregate in (None, "any") or settings.threshold is not None
        is_conversion = self.is_binary and is_yes_or_no and not settings.is_capped
        least = settings.minimum_data if is_conversion else replace(settings.minimum_data, conversions_per_arm=0)
        options = RuleOptions(
            alpha=settings.alpha,
            alternative=settings.alternative,
            progress=tuple((days / days[LAST]).tolist()),
            minimum_data=least,
            min_lift=settings.min_lift,
            correlations=self.test.look_correlations,
        )
        return settings.rule.build(options, **settings.options_of(settings.rule))

    def planned_size(self, comparison: Comparison) -> float:
        """The number of IDs in all arms."""
        return self.settings.size or self.ids * (comparison.all_arms / 100)

    def experiment(self, comparison: Comparison, size: float | None = None) -> Experiment:
        settings, scale = self.settings, (size or self.planned_size(comparison)) / self.ids
        shares = [scale * arm / comparison.all_arms for arm in (comparison.control, comparison.treatment)]
        varies = not Allocation(tuple(shares), scale).enrols_everyone
        if varies and self.measurements.is_pooled and len(comparison.split.shares) > 2:
            shares.append(scale - sum(shares))
        needs_others = not settings.design.is_independent or (varies and settings.has_percentile_cap)
        test = self._test_in_population if self.population and needs_others else self.test
        allocation = Allocation(tuple(shares), scale)
        design = settings.design.build(test.data.units, allocation, **settings.options_of(settings.design))
        rule = self._rule_under(test, design, (comparison, scale)) if self._may_need_min_lift(scale) else self.rule
        design = design.enumerated(settings.planned_simulations)
        return Experiment(test, design, rule, settings.effect, settings.limits, self._test_of)

    def _may_need_min_lift(self, scale: float) -> bool:
        """Most metrics are far too noisy for any significant result to be a draw, and that is quick to see."""
        settings = self.settings
        if not settings.min_lift or self.rule.is_ceiling or "standard_error" in settings.method.refuses:
            return False
        if not settings.compares_means:
            return True
        sample, deviations = self.tested, self.tested.deviations()
        error = 2 * np.sqrt(dot(deviations, deviations, sample.counts) / scale)  # Of the total, with equal arms
        return bool(error < _FAR_NOISIER * settings.min_lift * abs(sample.counts @ sample.values))

    def _rule_under(self, test: Test, design: Design, key: tuple[Comparison, float]) -> Rule:
        """Where results are so precise that significant ones can be draws, the rule promises at most alpha."""
        if key not in self._piloted_rules:
            pilot = test.simulate(design, Batch(_PILOT_REPLICATES, self.seed(Purpose.PILOT)))
            rule = copy(self.rule)
            rule.is_ceiling = rule.may_draw(pilot.estimates(0.0, self.settings.effect))
            self._piloted_rules[key] = rule
        return self._piloted_rules[key]

    @cached_property
    def _piloted_rules(self) -> dict[tuple[Comparison, float], Rule]:
        return {}

    def seed(self, purpose: Purpose, *stream: int) -> Seed:
        return self.settings.seed, self.rows.stream, purpose.value, *stream

    @cached_property
    def _test_in_population(self) -> Test:
        """A segment among all the IDs, which are assigned with it and set its caps."""
        assert self.population
        whole, members = self.population
        return self._test_of(self._under_settings(ordered(whole.data, self.settings, members)))

    def _test_of(self, data: Measurements) -> Test:
        settings = self.settings
        options = Options(
            quantile=settings.quantile,
            is_binary=self.is_binary,
            needs_standard_error=not {"relative", "standard_error"}.isdisjoint(settings.features),
            as_platforms=bool(settings.platform or settings.rule.needs),
        )
        if not settings.has_custom_test:
            return settings.method.builders[settings.kind](data, options, **settings.options_of(settings.method))
        if (function := CustomFunction(settings.test)).takes_sums:
            return SumsTest(data, options, function)
        from aavalid.analysis.custom_test import CustomTest  # pandas is slow to import, and only this needs it.

        return CustomTest(data, options, function, settings, self.data)

    def _under_settings(self, rows: Measurements) -> Measurements:
        settings = self.settings
        lower, upper = settings.lower_cap, settings.cap
        pre_period = settings.pre_period_names if settings.caps_pre_period else ()
        caps = Caps(
            numbers=(lower if isinstance(lower, float) else None, upper if isinstance(upper, float) else None),
            percentiles=(_share(lower), _share(upper)),
            among_nonzero=settings.cap_among == "nonzero",
            covariates=tuple(map(settings.covariate_names.index, pre_period)),
        )
        return replace(rows, caps=caps, takes_logs=settings.transform is not None, look_days=self._look_days())

    def _look_days(self) -> tuple[int, ...]:
        """Counted from 0. The last day always has a look."""
        settings, activity = self.settings, self.data.activity
        if settings.looks is None:
            return (0,)
        if activity is None:
            raise DataError("looks need event rows with times; name the time column with `event_time`")
        if settings.first_look > activity.day_count:
            raise DataError(
                f"first_look is day {settings.first_look}, but the data covers {activity.day_count} days; lower it"
            )
        step = _DAYS_BETWEEN_LOOKS[settings.looks]
        return tuple(
            day - 1
            for day in [*range(step, activity.day_count, step), activity.day_count]
            if day >= settings.first_look
        )

    def _is_constant(self, sample: Sample) -> bool:
        if sample.event_squares is not None and sample.event_squares.any():
            return False
        spread, values = _spread(sample), sample.values
        if spread > _ROUNDING_STEPS * self.data.precision * max(values.max(), -values.min()):
            return False
        # Whole numbers are exact, however large.
        return not spread or sample.denominators is not None or bool((values % 1).any())


def _spread(sample: Sample) -> float:
    values = sample.values if sample.denominators is None else sample.deviations()
    return float(np.ptp(values if sample.counts.all() else values[sample.counts > 0]))


def _share(cap: Percentile | float | None) -> float | None:
    return cap.share if isinstance(cap, Percentile) else None


def _ordering(settings: MetricSettings) -> tuple[object, ...]:
    """The settings that `ordered` reads."""
    return (
        settings.covariate_names,
        settings.strata,
        settings.looks is None,
        settings.needs_event_squares,
        settings.method.needs_strata,
        settings.design.collapses_equal_rows,
    )
