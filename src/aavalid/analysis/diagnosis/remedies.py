"""Searches for one series' remedies, from the least invasive change on, and stops when it has enough."""

import heapq
from collections.abc import Iterable, Sequence, Set
from itertools import count, product

from aavalid.analysis.diagnosis import candidates
from aavalid.analysis.diagnosis.candidates import Alternatives, Candidate, combined
from aavalid.analysis.diagnosis.probes import full_run_cost
from aavalid.analysis.diagnosis.trials import Proven, Trial, changed_metric
from aavalid.analysis.prepared import PreparedMetric
from aavalid.errors import DataError
from aavalid.model.results import Result

# With a lasting remedy in hand, the search stops after some seconds' worth of coin flips, or so many full runs.
_BUDGET, _FULL_RUNS = 3e11, 3
_PATIENCE = 5  # Without one, every single change is tried, and pairs up to so many times the budget.
_NOTABLE_COST = 0.1  # A detectable lift that grows by less is within the simulation's noise.
_SCREENING_RUNS, _PROOF_RUNS = 0.1, 1  # The full runs that those steps usually take


class Search:
    """A change counts as working only if it lasts. Those that hold only tonight make up a list that is too short."""

    def __init__(
        self,
        metric: PreparedMetric,
        result: Result,
        wanted: int,
        allowed_only: bool = True,
        only: Set[str] = frozenset(),
    ) -> None:
        """If `only` names any changes, all others are taken to fail, and aren't simulated."""
        self.metric, self.result, self.wanted, self.allowed_only = metric, result, wanted, allowed_only
        self._only = only
        self.found: list[Proven] = []
        self._trials: dict[str, Trial | None] = {}
        self._spent = 0.0

    def allows(self, candidate: Candidate) -> bool:
        return not (self.allowed_only and self.metric.settings.rules_out(candidate.settings))

    def can_apply(self, candidate: Candidate) -> bool:
        return self.allows(candidate) and changed_metric(self.metric, candidate) is not None

    def mildest(self, alternatives: Alternatives) -> int | None:
        """Adds the first of them that works to `found`, and returns its place."""
        for place, candidate in enumerate(alternatives):
            if self._holds(candidate) and self._prove(candidate):
                return place
            # Most lists that fail at their mildest fail throughout, which their strongest shows.
            if place == 0 and len(alternatives) > 2 and not self._only and not self._holds(_strongest(alternatives)):
                break
        return None

    def add_fragile(self, lists: Iterable[Alternatives]) -> None:
        """Makes up the wanted number with changes that are valid tonight, but may not last."""
        for alternatives in lists:
            if len(self.found) >= self.wanted or (self.found and self.has_spent(1)):
                return
            simple = [candidate for candidate in alternatives if not self._has_simpler(candidate)]
            if simple and self._holds(_strongest(simple), must_last=False):
                any(self._holds(candidate, must_last=False) and self._prove(candidate) for candidate in simple)

    def has_spent(self, budgets: int) -> bool:
        if self.metric.untestable_reason or self._spent <= budgets * _BUDGET:
            return False
        return self._spent > budgets * _FULL_RUNS * full_run_cost(self.metric, self.result.key.comparison)

    def _holds(self, candidate: Candidate, must_last: bool = True) -> bool:
        if self._only and candidate.name not in self._only:
            return False
        try:
            if candidate.name not in self._trials:
                self._trials[candidate.name] = Trial.of(self.metric, self.result, candidate)
                self._spend(candidate, is_proof=False)
            trial = self._trials[candidate.name]
            return trial is not None and trial.looks_valid and not (must_last and trial.lasts is False)
        except DataError:  # A custom test may refuse the changed values.
            self._trials[candidate.name] = None
            return False

    def _prove(self, candidate: Candidate) -> bool:
        self._spend(candidate, is_proof=True)
        # No change is proved twice. Dropping its trial also frees the changed data.
        trial, self._trials[candidate.name] = self._trials[candidate.name], None
        try:
            proven = trial.prove() if trial else None
        except DataError:
            return False
        self.found += [proven] if proven else []
        return proven is not None

    def _spend(self, candidate: Candidate, is_proof: bool) -> None:
        if trial := self._trials[candidate.name]:
            full_runs = _PROOF_RUNS if is_proof else _SCREENING_RUNS
            self._spent += full_runs * full_run_cost(trial.changed, trial.comparison, is_rough=not is_proof)

    def _has_simpler(self, candidate: Candidate) -> bool:
        """Whether a remedy was found already that changes no other keys."""
        return any(proven.candidate.settings.keys() <= candidate.settings.keys() for proven in self.found)


def find_remedies(search: Search) -> list[Proven]:
    """For a fault of the metric's own."""
    metric, result = search.metric, search.result
    comparison, evidence = result.key.comparison, result.evidence
    assert evidence is not None
    base = None
    if (safer := candidates.safer_test(metric)) and not metric.untestable_reason and search.can_apply(safer):
        if search.mildest([safer]) is not None:
            return search.found  # Nothing else need change.
        base = None if metric.settings.has_custom_test else safer
    queue = _Queue(search, base)
    queue.add([[safer]] if safer and search.can_apply(safer) else [], pairs=False)
    queue.add([*candidates.gentler_caps(metric), *candidates.same_question(metric, comparison, evidence)])
    if not metric.untestable_reason:
        queue.add([candidates.later_looks(result.looks), *candidates.other_question(metric)])
    # A segment's size is not a setting of its own, and more IDs would bring outliers that resampling can't see.
    if result.safe_range and not result.segment and result.cause != "outliers":
        queue.add([candidates.more_ids(metric, comparison, result.safe_range, evidence)], pairs=False)
    queue.run()
    return search.found


class _Queue:
    """Lists of alternatives, least invasive first. What fails alone comes back in pairs."""

    def __init__(self, search: Search, base: Candidate | None) -> None:
        """`base` is a change that every remedy at the same size includes."""
        self._search, self._base = search, base
        self._waiting: list[tuple[float, int, Alternatives, bool, bool]] = []
        self._order = count()

    def add(self, lists: Iterable[Alternatives], pairs: bool = True, is_pair: bool = False) -> None:
        for alternatives in lists:
            if allowed := [candidate for candidate in alternatives if self._search.allows(candidate)]:
                heapq.heappush(self._waiting, (allowed[0].invasiveness, next(self._order), allowed, pairs, is_pair))

    def run(self) -> None:
        search, failed = self._search, list[Alternatives]()
        tried: dict[bool, list[Alternatives]] = {False: [], True: []}
        while self._waiting:
            invasiveness, _, alternatives, pairs, is_pair = heapq.heappop(self._waiting)
            is_beaten = any(_comes_before(proven, invasiveness) for proven in search.found)
            # A cap is always tried, since it often detects a far smaller lift than milder changes do.
            has_enough = is_beaten and len(search.found) >= search.wanted and invasiveness > candidates.CAP
            if has_enough or (search.found and search.has_spent(1)):
                break
            # Pairs are many, so they are not tried just for the last place in the list.
            if is_pair and ((is_beaten and len(search.found) + 1 >= search.wanted) or search.has_spent(_PATIENCE)):
                continue
            whole = [self._with_base(candidate) if pairs or is_pair else candidate for candidate in alternatives]
            place = search.mildest(whole)
            if place is None:
                tried[is_pair].append(whole)
            if pairs and (too_mild := alternatives[:place]):
                self.add((_pairs(other, too_mild) for other in failed), pairs=False, is_pair=True)
                failed.append(too_mild)
        search.add_fragile(tried[False])
        search.add_fragile([] if search.found else tried[True])

    def _with_base(self, candidate: Candidate) -> Candidate:
        """Unless it sets the same keys, or the two can't go together."""
        whole = combined([self._base, candidate]) if self._base else None
        return whole if whole and changed_metric(self._search.metric, whole) else candidate


def _strongest(alternatives: Alternatives) -> Candidate:
    """The last of those that set the most keys, since caps on one side and on both take turns."""
    return max(reversed(alternatives), key=lambda candidate: len(candidate.settings))


def _comes_before(proven: Proven, invasiveness: float) -> bool:
    """Whether it would rank above a change of that invasiveness. One that costs power may not."""
    costs_power = (proven.remedy.detectable_lift_change or 0) > _NOTABLE_COST
    may_be_outdone = not proven.is_useful or (costs_power and invasiveness < candidates.MORE_EXPOSURE)
    return proven.invasiveness <= invasiveness and not may_be_outdone


def _pairs(first: Alternatives, second: Alternatives) -> Alternatives:
    if first[0].changes_question and second[0].changes_question:
        return []
    # A cap comes first, so that a description reads "cap at p99 with the skew-corrected test".
    ordered: Sequence[Alternatives] = (second, first) if second[0].invasiveness == candidates.CAP else (first, second)
    return [pair for parts in product(*ordered) if (pair := combined(parts))]
