"""Tries one change on one series: whether it is valid, whether it lasts, and what it costs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from aavalid.analysis.diagnosis import probes
from aavalid.analysis.diagnosis.candidates import Candidate
from aavalid.analysis.diagnosis.costs import CapCost, cap_cost, growth_in_ids
from aavalid.analysis.diagnosis.other_data import at_size, is_sparse, with_heavier_tail, with_longer_tail
from aavalid.analysis.prepared import PreparedMetric
from aavalid.analysis.segments import following
from aavalid.errors import DataError
from aavalid.messages.remedy_settings import yaml_lines
from aavalid.model.remedies import Remedy, catalog_keys
from aavalid.model.results import Result
from aavalid.model.splits import Comparison, parse_split
from aavalid.stats.sensitivity import find_detectable_lift

_INVASIVENESS_PER_SHARE = 10  # Removing a tenth of the total counts as one step.
_INVASIVENESS_OF_OTHER_QUESTION = 25  # A cap that removes too much ranks with logs.
_LARGEST_USEFUL_LIFT = 1.0  # Hardly any experiment doubles a metric.
_QUIET_TRAFFIC, _FEWER_EVENTS = 0.75, 0.5  # Of tonight's. The number of rare events varies more than traffic does.


@dataclass(frozen=True)
class Proven:
    candidate: Candidate
    remedy: Remedy
    invasiveness: float
    """The candidate's, with what its cap removes."""
    changes_plan: bool
    """It asks for more traffic, more exposure or a single look, or it answers another question."""
    is_useful: bool
    """It leaves the metric able to detect a lift that an experiment might really have."""


def changed_metric(metric: PreparedMetric, candidate: Candidate) -> PreparedMetric | None:
    """None if the settings conflict, change nothing, or were found for another definition of the metric.

    A segment follows its whole metric, which is changed once for all its segments.
    """
    if not metric.population:
        return _changed_whole(metric, candidate)
    whole = metric.population[0]
    if candidate.name not in whole.variants:
        whole.variants[candidate.name] = _changed_whole(whole, candidate)
    changed = whole.variants[candidate.name]
    try:
        return changed and following(metric, changed)
    except DataError:
        return None


def _changed_whole(whole: PreparedMetric, candidate: Candidate) -> PreparedMetric | None:
    covariates = set(candidate.settings.get("covariates", whole.settings.covariates))
    if not set(whole.settings.covariates) <= covariates <= {*whole.data.pre_experiment, *whole.data.strata}:
        return None
    try:
        changed = whole.changed(**candidate.settings)
    except (ValueError, DataError):
        return None
    # A remedy lists all the splits, so an earlier one would drop any that was added since, or bring one back.
    old, new = ({split.label for split in each.settings.splits} for each in (whole, changed))
    replaced = candidate.replaced_splits
    fits = replaced.keys() <= old and new == {replaced.get(label, label) for label in old}
    return changed if fits and changed.settings != whole.settings else None


def changed_comparison(comparison: Comparison, candidate: Candidate) -> Comparison:
    label = comparison.split.label
    return replace(comparison, split=parse_split(candidate.replaced_splits.get(label, label)))


@dataclass
class Trial:
    """Each step is simulated only when it is asked for."""

    metric: PreparedMetric
    result: Result
    candidate: Candidate
    changed: PreparedMetric

    @classmethod
    def of(cls, metric: PreparedMetric, result: Result, candidate: Candidate) -> "Trial | None":
        """None if the changed metric can't be simulated."""
        if (changed := changed_metric(metric, candidate)) is None:
            return None
        try:
            trial = cls(metric, result, candidate, changed)
            return trial if trial._can_run() else None
        except DataError:
            return None

    @cached_property
    def comparison(self) -> Comparison:
        return changed_comparison(self.result.key.comparison, self.candidate)

    @cached_property
    def looks_valid(self) -> bool:
        return all(probes.screen(each, self.comparison) for each in (self.changed, self._fresh) if each)

    @cached_property
    def lasts(self) -> bool | None:
        """Whether it stays sound with a heavier tail, and where a count of IDs decides, with fewer of them.

        None for a sound metric whose team peeks: worse data is no reason to prefer one way of stopping that.
        """
        if self.result.last_look and self.result.metric_verdict == "valid":
            return None
        metric, comparison = self._population or self.changed, self.comparison

        def holds_with(share: float) -> bool:
            return probes.is_sound(metric, comparison, round(share * metric.planned_size(comparison)), surely=True)

        if metric.settings.quantile is not None:
            return holds_with(_QUIET_TRAFFIC)
        if not (metric.is_binary or probes.is_sound(with_heavier_tail(metric), comparison, surely=True)):
            return False
        return not (metric.is_binary or is_sparse(metric.rows.raw)) or holds_with(_FEWER_EVENTS)

    def prove(self, is_new: bool = True) -> Proven | None:
        """A new remedy must be surely valid. An earlier one need only be valid, or it would come and go."""
        if self._fresh and not probes.confirm(self._fresh, self.comparison, is_new):
            return None
        if not (proof := probes.confirm(self.changed, self.comparison, is_new)):
            return None
        candidate, found, experiment = self.candidate, proof.judgement, self.changed.experiment(self.comparison)
        lift, formula_lift = find_detectable_lift(experiment, proof)
        before = self.result.detectable_lift
        if self.result.has_settings_fault and self.result.is_metric_broken:
            before = None  # Most of what it seems to detect now is false positives.
        exposure, traffic = growth_in_ids(self.metric, self.result.key.comparison, self.changed, self.comparison)
        costs: dict[str, Any] = dict(vars(self._cap_cost()))
        distortion = costs.pop("distortion")
        removes_too_much = distortion > self.metric.settings.remedies.max_removed
        remedy = Remedy(
            description=candidate.description,
            settings=candidate.settings,
            yaml=yaml_lines(catalog_keys(candidate.settings)),
            false_positive_rate=found.rate.estimate,
            lower_rate=found.lower.estimate,
            higher_rate=found.higher.estimate,
            ks_distance=found.distance.estimate if found.distance else None,
            simulations=found.simulations,
            lasts=self.lasts,
            replaced_splits=candidate.replaced_splits,
            exposure_change=exposure,
            traffic_change=traffic,
            detectable_lift=lift,
            detectable_lift_change=lift / before - 1 if lift and before else None,
            changes_question=candidate.changes_question or removes_too_much,
            extrapolated=experiment.design.allocation.resampled,
            **costs,
        )
        extra = _INVASIVENESS_PER_SHARE * min(1, distortion)
        if removes_too_much:
            extra += _INVASIVENESS_OF_OTHER_QUESTION
        stops_looking = self.changed.measurements.looks == 1 < self.metric.measurements.looks
        changes_plan = stops_looking or remedy.changes_question or max(exposure or 0, traffic or 0) > 0
        # A segment is small by nature, and a metric at zero has no relative lift under any remedy.
        is_useful = not formula_lift or (
            lift is not None and (lift <= _LARGEST_USEFUL_LIFT or bool(self.result.segment))
        )
        return Proven(candidate, remedy, candidate.invasiveness + extra, changes_plan, is_useful)

    @cached_property
    def _population(self) -> PreparedMetric | None:
        """For a size above the data's: a population of that size."""
        size = self.candidate.settings.get("size", 0)
        larger = at_size(self.changed, size) if size > self.changed.ids and not self.changed.population else None
        return larger and replace(larger, settings=larger.settings.model_copy(update={"size": larger.ids}))

    @cached_property
    def _fresh(self) -> PreparedMetric | None:
        """That population as fresh data would have it, which must be valid too."""
        if self._population and self.changed.settings.compares_means:
            return with_longer_tail(self._population, self._population.ids // self.changed.ids)
        return self._population

    def _can_run(self) -> bool:
        changed = self.changed
        if changed.untestable_reason or self.comparison.split not in changed.settings.splits:
            return False
        changed.tested  # noqa: B018  (logs refuse some values)
        # Only ranks within a part of a large metric can cost far more than the metric itself.
        return changed.settings.method.estimates != "ranks" or probes.is_affordable(
            changed, self.comparison, None, self.metric.experiment(self.result.key.comparison).cost, False
        )

    def _cap_cost(self) -> CapCost:
        """A segment's cap is the whole metric's, so the cost is that of whichever loses more."""
        if not (self.candidate.settings.get("cap") or self.candidate.settings.get("lower_cap")):
            return CapCost()
        outliers = self.result.evidence.extreme_ids if self.result.evidence else None
        pairs = [(self.metric, self.changed)]
        if self.metric.population and self.changed.population:
            pairs.append((self.metric.population[0], self.changed.population[0]))
        return max((cap_cost(*pair, self.comparison, outliers) for pair in pairs), key=lambda cost: cost.distortion)
