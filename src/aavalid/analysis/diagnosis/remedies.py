"""Tries changes alone and in pairs, and keeps those that simulation proves."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from io import StringIO
from itertools import combinations, product
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.representer import RoundTripRepresenter, SafeRepresenter

from aavalid.analysis.diagnosis import candidates
from aavalid.analysis.diagnosis.candidates import Candidate, Ladder
from aavalid.analysis.diagnosis.probes import is_affordable, prove
from aavalid.analysis.prepared import PreparedMetric
from aavalid.model.remedies import Remedy
from aavalid.model.results import Result
from aavalid.model.splits import Comparison, parse_split
from aavalid.stats.arrays import dot
from aavalid.stats.sensitivity import sensitivity

# Removing a tenth of the total counts as one step of invasiveness.
_INVASIVENESS_PER_SHARE = 10


def find_remedies(metric: PreparedMetric, result: Result) -> tuple[Remedy, ...]:
    """Least invasive first."""
    comparison, evidence = result.key.comparison, result.evidence
    assert evidence is not None
    search = _Search(metric, comparison, result.sensitivity.detectable_lift if result.sensitivity else None)
    if metric.untestable_reason:
        failed = search.climb_each(candidates.gentler_caps(metric))
        search.climb_pairs(product(failed, candidates.same_question(metric, comparison, evidence)))
        return search.ranked()
    # A segment's size is not a setting of its own, and more IDs would bring outliers that resampling can't see.
    if result.safe_range and not result.segment and result.cause != "outliers":
        search.climb_each([candidates.more_ids(metric, comparison, result.safe_range, evidence)])
    if safer := candidates.safer_test(metric):
        is_to_blame = result.cause == "dependent_rows" or metric.settings.has_custom_test
        if search.attempt([safer]) and is_to_blame:
            return search.ranked()  # Nothing else need change.
        if not metric.settings.has_custom_test:
            search.base = [safer]
    later_looks = candidates.later_looks(metric, result.looks)
    if rule := candidates.rule_for_peeking(metric):
        is_enough = search.attempt([rule])
        search.climb_each([later_looks])
        if is_enough:
            return search.ranked()
        search.base.append(rule)  # No change to the data mends a rule that isn't made for peeking.
        later_looks = candidates.later_looks(metric, result.looks and replace(result.looks, safe_from_day=None))
    failed = search.climb_each([later_looks, *candidates.same_question(metric, comparison, evidence)])
    search.climb_pairs(combinations(failed, 2))
    failed_others = search.climb_each(candidates.other_question(metric))
    if not search.found:
        search.climb_pairs(product(failed, failed_others))
    return search.ranked()


class _Search:
    def __init__(self, metric: PreparedMetric, comparison: Comparison, detectable_lift: float | None) -> None:
        self.metric, self.comparison, self.detectable_lift = metric, comparison, detectable_lift
        self.base: list[Candidate] = []
        self.found: list[tuple[float, Remedy]] = []

    def ranked(self) -> tuple[Remedy, ...]:
        return tuple(remedy for _, remedy in sorted(self.found, key=lambda scored: scored[0]))

    def climb_each(self, ladders: Iterable[Ladder]) -> list[Ladder]:
        """Returns what is worth comparison: of each ladder, the rungs below the first that works alone."""
        failed = [ladder[: self.climb([move] for move in ladder)] for ladder in ladders]
        return [ladder for ladder in failed if ladder]

    def climb_pairs(self, pairs: Iterable[tuple[Ladder, Ladder]]) -> None:
        for first, second in pairs:
            self.climb(product(first, second))

    def climb(self, rungs: Iterable[Sequence[Candidate]]) -> int | None:
        """The position of the first rung that works."""
        return next((position for position, rung in enumerate(rungs) if self.attempt(rung)), None)

    def attempt(self, rung: Sequence[Candidate]) -> bool:
        own = {key for move in rung for key in move.settings}
        chosen = [*(move for move in self.base if own.isdisjoint(move.settings)), *rung]
        settings = {key: value for move in chosen for key, value in move.settings.items()}
        if len(settings) < sum(len(move.settings) for move in chosen):
            return False  # Two moves want the same setting.
        comparison = parse_split(settings["split"]).comparisons[0] if "split" in settings else self.comparison
        try:
            changed = self.metric.changed(**{key: value for key, value in settings.items() if key != "split"})
            can_run = not changed.untestable_reason and self._is_affordable(changed, comparison)
            proof = prove(changed, comparison) if can_run and _holds_on_copies(changed, comparison, settings) else None
        except ValueError:  # The settings conflict, or the data breaks a rule under them.
            return False
        if proof is None:
            return False
        experiment, found = changed.experiment(comparison), proof.judgement
        lift = sensitivity(experiment, proof).detectable_lift
        removed = _removed_share(self.metric, changed) if settings.get("cap") or settings.get("lower_cap") else None
        remedy = Remedy(
            description=" and ".join(move.description for move in chosen).replace(" and use ", " with ", 1),
            settings=settings,
            yaml=_as_yaml(settings),
            false_positive_rate=found.rate.estimate,
            lower_rate=found.lower.estimate,
            higher_rate=found.higher.estimate,
            ks_distance=found.distance.estimate if found.distance else None,
            simulations=found.simulations,
            removed_share=removed,
            ratio_change=None if removed is None else _ratio_change(self.metric, changed),
            detectable_lift=lift,
            detectable_lift_change=lift / self.detectable_lift - 1 if lift and self.detectable_lift else None,
            changes_question=any(move.changes_question for move in chosen),
            extrapolated=experiment.design.allocation.resampled,
        )
        cost = _INVASIVENESS_PER_SHARE * min(1, abs(removed or 0))
        self.found.append((cost + sum(move.invasiveness for move in chosen), remedy))
        return True

    def _is_affordable(self, changed: PreparedMetric, comparison: Comparison) -> bool:
        """Only ranks within a part of a large metric can cost far more than the metric itself."""
        if changed.settings.method.estimates != "ranks":
            return True
        return is_affordable(changed, comparison, None, self.metric.experiment(self.comparison).cost, False)


def _holds_on_copies(metric: PreparedMetric, comparison: Comparison, settings: dict[str, Any]) -> bool:
    """Resampling varies the number of rare events, which hides how few there are."""
    times = settings.get("size", 0) // metric.ids
    if not times or not metric.settings.compares_means:
        return True
    return prove(metric.changed(size=times * metric.ids).copied(times), comparison) is not None


def _removed_share(before: PreparedMetric, after: PreparedMetric) -> float | None:
    total, capped = (dot(metric.observed.values, metric.observed.counts) for metric in (before, after))
    return (total - capped) / total if total else None


def _ratio_change(before: PreparedMetric, after: PreparedMetric) -> float | None:
    level = before.observed.level
    return (after.observed.level - level) / abs(level) if before.settings.is_ratio and level else None


class _Representer(RoundTripRepresenter):
    """Spells out null, since a bare key looks like a slip."""


_Representer.add_representer(type(None), SafeRepresenter.represent_none)


def _as_yaml(settings: dict[str, Any]) -> str:
    """A key on each line, with any list beside it."""
    writer, text = YAML(), StringIO()
    keys = CommentedMap(
        {"splits" if key == "split" else key: [value] if key == "split" else value for key, value in settings.items()}
    )
    keys.fa.set_block_style()
    writer.default_flow_style = None
    writer.Representer = _Representer
    writer.dump(keys, text)
    return text.getvalue().strip()
