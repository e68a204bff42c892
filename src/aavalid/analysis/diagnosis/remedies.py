"""Tries changes to one series, alone and in pairs, and keeps those that simulation proves."""

from collections.abc import Iterable, Sequence
from itertools import combinations, product
from typing import Any

from aavalid.analysis.diagnosis import candidates
from aavalid.analysis.diagnosis.candidates import Alternatives, Candidate, combined
from aavalid.analysis.diagnosis.probes import full_run_cost
from aavalid.analysis.diagnosis.trials import Proven, Trial, changed_metric
from aavalid.analysis.prepared import PreparedMetric
from aavalid.errors import DataError
from aavalid.model.results import Evidence, Result

# With a lasting remedy in hand, the search stops after some seconds' worth of coin flips, or so many full runs.
_BUDGET, _FULL_RUNS = 3e11, 3
_PATIENCE = 5  # Without one, every single change is tried, and pairs up to so many times the budget.
_SCREENING_RUNS, _PROOF_RUNS = 0.1, 2  # What those steps usually take


def find_remedies(metric: PreparedMetric, result: Result, *, allowed_only: bool = True) -> list[Proven]:
    comparison, evidence = result.key.comparison, result.evidence
    assert evidence is not None
    search = _Search(metric, result, allowed_only)
    if metric.untestable_reason:
        failed = search.try_each(candidates.gentler_caps(metric))
        search.try_pairs(product(failed, candidates.same_question(metric, comparison, evidence)))
        return search.found
    _try_at_same_size(search, evidence)
    # A segment's size is not a setting of its own, and more IDs would bring outliers that resampling can't see.
    if result.safe_range and not result.segment and result.cause != "outliers":
        search.base = []
        search.try_each([candidates.more_ids(metric, comparison, result.safe_range, evidence)])
    return search.found


def _try_at_same_size(search: "_Search", evidence: Evidence) -> None:
    metric, result, settings = search.metric, search.result, search.metric.settings
    if (safer := candidates.safer_test(metric)) and search.can_apply(safer):
        if search.attempt([safer]):
            return  # Nothing else need change.
        if not settings.has_custom_test:
            search.base.append(safer)
    safe_day = result.looks.safe_from_day if result.looks else None
    if ways := [way for way in candidates.for_peeking(metric, result.looks) if search.can_apply(way)]:
        if [ways[0]] not in search.try_each([way] for way in ways):
            return
        search.base.append(ways[0])  # No change to the data fixes a rule that isn't made for peeking.
        safe_day = None  # It was found under the old rule.
    looks_once = any("first_look" in candidate.settings for candidate in search.base)
    later_looks = [] if looks_once else candidates.later_looks(result.looks, safe_day)
    failed = search.try_each([*candidates.same_question(metric, result.key.comparison, evidence), later_looks])
    search.try_pairs(combinations(failed, 2))
    failed_others = search.try_each(candidates.other_question(metric))
    if not search.has_lasting:
        search.try_pairs(product(failed, failed_others))


class _Search:
    """A change counts as working here only if it lasts. One that holds only tonight is kept, and the search goes on."""

    def __init__(self, metric: PreparedMetric, result: Result, allowed_only: bool) -> None:
        self.metric, self.result, self.allowed_only = metric, result, allowed_only
        self.base: list[Candidate] = []
        """Changes that every further remedy includes."""
        self.found: list[Proven] = []
        self._tried: list[dict[str, Any]] = []
        self._spent = 0.0

    @property
    def has_lasting(self) -> bool:
        return any(proven.remedy.lasts for proven in self.found)

    def can_apply(self, candidate: Candidate) -> bool:
        whole = self._joined([candidate])
        return whole is not None and self._is_allowed(whole) and changed_metric(self.metric, whole) is not None

    def try_each(self, lists: Iterable[Alternatives]) -> list[Alternatives]:
        """Returns what is worth pairing: of each list, the alternatives before the first that works alone."""
        failed = []
        for alternatives in lists:
            allowed = list(filter(self._is_allowed, alternatives))
            works = next((place for place, each in enumerate(allowed) if self.attempt([each])), None)
            failed.append(allowed[:works])
        return [alternatives for alternatives in failed if alternatives]

    def try_pairs(self, pairs: Iterable[tuple[Alternatives, Alternatives]]) -> None:
        for first, second in pairs:
            for pair in product(first, second):
                if self._has_spent(_PATIENCE) or self.attempt(pair):
                    break

    def attempt(self, parts: Sequence[Candidate]) -> bool:
        candidate = self._joined(parts)
        if candidate is None or candidate.settings in self._tried or (self.has_lasting and self._has_spent(1)):
            return False
        self._tried.append(candidate.settings)
        if not (trial := Trial.of(self.metric, self.result, candidate)):
            return False
        try:
            self._spent += _SCREENING_RUNS * full_run_cost(trial.changed, trial.comparison)
            if not trial.looks_valid or (not trial.lasts and self._has_simpler(trial.candidate)):
                return False
            proven = trial.prove()
        except DataError:  # A custom test may refuse the changed values.
            return False
        self._spent += _PROOF_RUNS * full_run_cost(trial.changed, trial.comparison)
        if proven:
            self.found.append(proven)
        return proven is not None and trial.lasts

    def _joined(self, parts: Sequence[Candidate]) -> Candidate | None:
        """With the base, unless a part sets the same keys, or the two can't go together."""
        own = {key for part in parts for key in part.settings}
        base = [candidate for candidate in self.base if own.isdisjoint(candidate.settings)]
        while base and (whole := combined([*base, *parts])) and not changed_metric(self.metric, whole):
            base.pop(0)
        return combined([*base, *parts])

    def _is_allowed(self, candidate: Candidate) -> bool:
        return not (self.allowed_only and self.metric.settings.rules_out(candidate.settings))

    def _has_simpler(self, candidate: Candidate) -> bool:
        """Whether a remedy was found already that changes no other keys."""
        return any(proven.candidate.settings.keys() <= candidate.settings.keys() for proven in self.found)

    def _has_spent(self, budgets: int) -> bool:
        if self.metric.untestable_reason:
            return False
        full_run = full_run_cost(self.metric, self.result.key.comparison)
        return self._spent > budgets * max(_BUDGET, _FULL_RUNS * full_run)
