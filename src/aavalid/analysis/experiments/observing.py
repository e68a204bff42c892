"""One metric's real result in each treatment, held against shuffles of the arms."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from aavalid.analysis.judging import rates, simulate
from aavalid.analysis.ordering import aligned
from aavalid.analysis.prepared import PreparedMetric
from aavalid.model.metric_data import MetricData
from aavalid.model.observed import Observed
from aavalid.model.rates import Rates
from aavalid.model.results import rounded
from aavalid.model.settings import MIN_SEGMENT_IDS, MetricSettings
from aavalid.model.splits import Comparison
from aavalid.stats.arrays import Floats, Positions
from aavalid.stats.experiments.p_values import share_as_extreme
from aavalid.stats.experiments.redrawing import RealArms, Redrawn, UnitTest, real_estimates, redraw
from aavalid.stats.measurements import LAST
from aavalid.stats.methods.base import Estimates
from aavalid.stats.rules.base import Rule, RuleOptions

_CLEARLY_DIFFERENT = 0.001
_CLOSE_CALL = 1.3  # Times alpha: the top of a valid metric's band of false positives, and the noise of the shuffles.
SHUFFLE_STREAM = 27


@dataclass(frozen=True)
class Contrast:
    """A metric, or one of its segments, on some of an experiment's lined-up units."""

    metric: PreparedMetric
    arms: RealArms
    units: Positions

    @classmethod
    def of(cls, data: MetricData, settings: MetricSettings, arms: RealArms, units: Positions) -> Self:
        return cls(PreparedMetric(data, settings, aligned(data, settings)), arms, units)

    def segment(self, column: str, level: str) -> Self:
        """One level of a segment, with the caps of the whole metric."""
        whole, factor = self.metric, self.metric.data.segments[column]
        members = factor.codes == factor.levels.index(level)
        data = whole.data.at(np.flatnonzero(members))
        metric = PreparedMetric(data, whole.settings, aligned(data, whole.settings), (whole, members))
        return replace(self, metric=metric, units=self.units[members])

    @cached_property
    def sizes(self) -> list[int]:
        return list(np.bincount(self._codes, minlength=self.arms.count).tolist())

    @cached_property
    def test(self) -> UnitTest | None:
        """None if no assignment could give a p-value."""
        metric = self.metric
        if metric.untestable_reason:
            return None
        return UnitTest(metric.test, metric.rule, metric.settings.effect, self.units)

    def observe(self, treatment: int, names: tuple[str, ...]) -> Observed:
        """The real result, without the shuffles."""
        control_level, treatment_level = (shown_level(self._level(arm), self.sizes[arm]) for arm in (0, treatment))
        observed = Observed(
            control=names[0],
            treatment=names[treatment],
            control_ids=self.sizes[0],
            treatment_ids=self.sizes[treatment],
            control_level=control_level,
            treatment_level=treatment_level,
        )
        if self.test is None or not (self.sizes[0] and self.sizes[treatment]):
            return observed
        estimates = real_estimates(self.test, self.arms, treatment, self.metric.settings.effect)
        return with_estimates(observed, self.metric, estimates)

    def held_to_shuffles(self, observed: Observed, treatment: int, shared: Redrawn | None, replicates: int) -> Observed:
        """`shared` is this test in the scorecard's shuffles.

        Those serve only where they move exactly this test's units. Otherwise control's and this treatment's units
        are shuffled alone, which keeps their own sizes, and assumes nothing of other arms.
        """
        if observed.p_value is None:
            return observed
        p_value = observed.p_value
        if shared is None or self.arms.count > 2 or len(self.units) < len(self.arms.codes):
            pair = self._pair(treatment)
            in_pair = pair.observe(1, (observed.control, observed.treatment))
            if pair.test is None or in_pair.p_value is None:
                return observed
            p_value = in_pair.p_value
            ((shared,),) = redraw([pair.test], pair.arms, replicates, (self.metric.settings.seed, SHUFFLE_STREAM))
        as_extreme = share_as_extreme(p_value, shared.p_values, len(shared.p_values), shared.is_exhaustive)
        return with_chance(observed, as_extreme, self.metric.settings.alpha)

    @cached_property
    def arms_differ(self) -> bool:
        """Whether any arm differs from control. A plain test has far more power than a relative or sequential one."""
        test, plain = self.test, Rule(RuleOptions(_CLEARLY_DIFFERENT))
        return test is not None and any(
            plain.p_values(real_estimates(test, self.arms, arm, "absolute"))[LAST, 0] < _CLEARLY_DIFFERENT
            for arm in range(1, self.arms.count)
            if self.sizes[0] and self.sizes[arm]
        )

    def control_alone(self, comparison: Comparison, size: float) -> Rates:
        """The verdict on control's units, in an experiment of this size."""
        alone = PreparedMetric.of(self.metric.data.at(np.flatnonzero(self._codes == 0)), self.metric.settings)
        if alone.untestable_reason:
            return Rates(verdict="untestable", simulations=0)
        return rates(simulate(alone, alone.experiment(comparison, size)).judgement)

    @cached_property
    def _codes(self) -> Positions:
        return self.arms.codes[self.units]

    def _pair(self, treatment: int) -> Self:
        rows = np.flatnonzero(np.isin(self._codes, (0, treatment)))
        units, metric = self.units[rows], self.metric
        if len(rows) < len(self.units):
            data = metric.data.at(rows)
            metric = replace(metric, data=data, rows=aligned(data, metric.settings))
        # Strata are balanced over all their units, whether or not this metric has them.
        shuffled = units if self.arms.strata is None else np.flatnonzero(np.isin(self.arms.codes, (0, treatment)))
        return type(self)(metric, self.arms.of_pair(shuffled, treatment), np.searchsorted(shuffled, units))

    def _level(self, arm: int) -> float | None:
        in_arm, quantile = self._codes == arm, self.metric.settings.quantile
        sample, events = self.metric.observed.at(np.flatnonzero(in_arm)), self.metric.measurements.events
        if quantile is None:
            return sample.level if sample.has_level else None
        values = sample.values if events is None else events.values[in_arm[events.rows]]
        return float(np.quantile(values, quantile)) if len(values) else None


def with_estimates(observed: Observed, metric: PreparedMetric, estimates: Estimates) -> Observed:
    """Adds what the metric's rule makes of the real arms. `observed` has their sizes and levels."""
    settings, rule = metric.settings, metric.rule
    p_values, calls = rule.p_values(rule.shown(estimates))[:, 0], rule.decide(estimates).calls[:, 0]
    # A/A tests are compared by their smallest p-value, so that look is the one to show: the latest of equals.
    look = len(p_values) - 1 - int(np.nan_to_num(p_values[::-1], nan=np.inf).argmin())
    differences = estimates.differences[:, 0]
    observed = replace(observed, difference=_finite(differences[look]), lift=_lift(observed, differences, settings))
    if math.isnan(p_values[look]):
        return observed
    is_bayesian = settings.inference == "bayesian"
    return replace(
        observed,
        p_value=float(p_values[look]),
        day=metric.measurements.look_days[look] + 1 if settings.looks else None,
        faded=bool(calls[look] and calls[LAST] != calls[look]),
        outcome="unclear" if not calls[look] else "higher" if calls[look] > 0 else "lower",
        chance_to_win=_chance_to_win(p_values[LAST], differences[LAST], settings) if is_bayesian else None,
    )


def with_chance(observed: Observed, by_chance: float, alpha: float) -> Observed:
    """Adds the randomisation p-value, and whether it agrees."""
    holds = (observed.p_value is not None and observed.p_value < alpha) == (by_chance <= alpha)
    is_close = not holds and alpha / _CLOSE_CALL < by_chance < alpha * _CLOSE_CALL
    return replace(observed, randomisation_p_value=by_chance, holds=holds, close_call=is_close)


def shown_level(level: float | None, ids: int) -> float | None:
    """An arm with few IDs has its level rounded, since one ID's exact value can identify it."""
    return rounded(level) if level and ids < MIN_SEGMENT_IDS else level


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _lift(observed: Observed, differences: Floats, settings: MetricSettings) -> float | None:
    """Uses the test's estimate, which covariates adjust, unless that is on another scale than the levels."""
    control, treatment = observed.control_level, observed.treatment_level
    if not control or treatment is None:
        return None
    if settings.transform or settings.method.estimates != "value":
        return (treatment - control) / abs(control)
    return _finite(differences[LAST] / (1 if settings.effect == "relative" else abs(control)))


def _chance_to_win(p_value: float, difference: float, settings: MetricSettings) -> float | None:
    """The Bayesian rule's p-value is the chance of the other sign, doubled if it is two-sided."""
    if settings.alternative == "two-sided":
        return _finite(1 - p_value / 2 if difference > 0 else p_value / 2)
    return _finite(1 - p_value if settings.alternative == "greater" else p_value)
