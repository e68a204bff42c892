"""Tries changes alone and in pairs, and keeps those that simulation proves."""

import json
import re
from collections.abc import Iterable, Sequence
from itertools import combinations, product
from typing import Any

from aavalid.analysis.diagnosis import moves
from aavalid.analysis.diagnosis.moves import Ladder, Move
from aavalid.analysis.diagnosis.probes import is_affordable, prove
from aavalid.analysis.subject import Subject
from aavalid.model.results import Evidence, Remedy, SafeRange
from aavalid.model.splits import Comparison, parse_split
from aavalid.stats.arrays import dot
from aavalid.stats.sensitivity import sensitivity

# Removing a tenth of the total counts as one step of invasiveness.
_INVASIVENESS_PER_SHARE = 10


def find_remedies(
    subject: Subject, comparison: Comparison, evidence: Evidence, safe: SafeRange | None, detectable_lift: float | None
) -> tuple[Remedy, ...]:
    """Least invasive first. Without a safe range, more IDs are not proposed."""
    search = _Search(subject, comparison, detectable_lift)
    if subject.untestable_reason:
        failed = search.climb_each(moves.gentler_caps(subject))
        search.climb_pairs(product(failed, moves.same_question(subject, comparison, evidence)))
        return search.ranked()
    if safe:
        search.climb_each([moves.more_ids(subject, comparison, safe, evidence)])
    if sound := moves.sound_test(subject):
        if search.attempt([sound]) and (subject.settings.test == "naive" or subject.settings.has_custom_test):
            return search.ranked()  # The test was at fault, and nothing else need change.
        if subject.settings.test == "naive" or not subject.settings.has_custom_test:
            search.base = [sound]
    failed = search.climb_each(moves.same_question(subject, comparison, evidence))
    search.climb_pairs(combinations(failed, 2))
    failed_others = search.climb_each(moves.other_question(subject))
    if not search.found:
        search.climb_pairs(product(failed, failed_others))
    return search.ranked()


class _Search:
    def __init__(self, subject: Subject, comparison: Comparison, detectable_lift: float | None) -> None:
        self.subject, self.comparison, self.detectable_lift = subject, comparison, detectable_lift
        self.base: list[Move] = []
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

    def climb(self, rungs: Iterable[Sequence[Move]]) -> int | None:
        """The position of the first rung that works."""
        return next((position for position, rung in enumerate(rungs) if self.attempt(rung)), None)

    def attempt(self, rung: Sequence[Move]) -> bool:
        own = {key for move in rung for key in move.settings}
        chosen = [*(move for move in self.base if own.isdisjoint(move.settings)), *rung]
        settings = {key: value for move in chosen for key, value in move.settings.items()}
        if len(settings) < sum(len(move.settings) for move in chosen):
            return False  # Two moves want the same setting.
        comparison = parse_split(settings["split"]).comparisons[0] if "split" in settings else self.comparison
        try:
            changed = self.subject.changed(**{key: value for key, value in settings.items() if key != "split"})
            can_run = not changed.untestable_reason and self._is_affordable(changed, comparison)
            proof = prove(changed, comparison) if can_run else None
        except ValueError:  # The settings conflict, or the data breaks a rule under them.
            return False
        if proof is None:
            return False
        experiment, found = changed.experiment(comparison), proof.judgement
        lift = sensitivity(experiment, proof).detectable_lift
        removed = _removed_share(self.subject, changed) if settings.get("cap") or settings.get("lower_cap") else None
        remedy = Remedy(
            description=" and ".join(move.description for move in chosen).replace(" and use ", " with ", 1),
            settings=settings,
            yaml=_as_yaml(settings),
            false_positive_rate=found.rate.estimate,
            lower_rate=found.lower.estimate,
            higher_rate=found.higher.estimate,
            ks_distance=found.distance.estimate,
            simulations=found.simulations,
            removed_share=removed,
            ratio_change=None if removed is None else _ratio_change(self.subject, changed),
            detectable_lift=lift,
            detectable_lift_change=lift / self.detectable_lift - 1 if lift and self.detectable_lift else None,
            changes_question=any(move.changes_question for move in chosen),
            extrapolated=experiment.assignment.resampled,
        )
        cost = _INVASIVENESS_PER_SHARE * min(1, abs(removed or 0))
        self.found.append((cost + sum(move.invasiveness for move in chosen), remedy))
        return True

    def _is_affordable(self, changed: Subject, comparison: Comparison) -> bool:
        """Only ranks within a part of a large metric can cost far more than the metric itself."""
        if changed.settings.test != "mann_whitney":
            return True
        return is_affordable(changed, comparison, None, self.subject.experiment(self.comparison).flips_per_split, False)


def _removed_share(before: Subject, after: Subject) -> float | None:
    total, capped = (dot(subject.observed.values, subject.observed.counts) for subject in (before, after))
    return (total - capped) / abs(total) if total else None


def _ratio_change(before: Subject, after: Subject) -> float | None:
    level = before.observed.level
    return (after.observed.level - level) / abs(level) if before.settings.is_ratio and level else None


def _as_yaml(settings: dict[str, Any]) -> str:
    def written(value: Any) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(written, value))}]"
        is_plain = isinstance(value, str) and re.fullmatch(r"(?!(true|false|null)$)[a-z][\w.]*|[\d.]+/[\d./]+", value)
        return value if is_plain else json.dumps(value, ensure_ascii=False)

    return "\n".join(
        f"splits: {written([value])}" if key == "split" else f"{key}: {written(value)}"
        for key, value in settings.items()
    )
