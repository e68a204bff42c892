"""Gives each failing series of a metric its remedies, with the one that serves the whole metric best first."""

import math
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import replace

from aavalid.analysis.diagnosis import probes
from aavalid.analysis.diagnosis.candidates import Candidate
from aavalid.analysis.diagnosis.peeking import at_last_look, find_peeking_remedies
from aavalid.analysis.diagnosis.remedies import Search, find_remedies
from aavalid.analysis.diagnosis.trials import Proven, Trial, changed_comparison, changed_metric
from aavalid.analysis.judging import peeks
from aavalid.analysis.prepared import PreparedMetric
from aavalid.analysis.segments import prepare_segment, segment_data
from aavalid.errors import DataError
from aavalid.model.remedies import Remedy, series_label
from aavalid.model.results import Result
from aavalid.model.series import Segment, SeriesKey
from aavalid.model.splits import Split
from aavalid.stats.progress import progress

MUCH_WEAKER = 1.5
"""A detectable lift so many times another's needs over twice the traffic, which outweighs being a milder change."""

EarlierRemedies = Mapping[SeriesKey, Sequence[Remedy]]
"""For each series that is in an episode, its remedies on the last night that had any."""
_Arms = tuple[Segment | None, Split, float]
_Finder = Callable[[Search], list[Proven]]


def with_remedies(
    whole: PreparedMetric, results: Sequence[Result], earlier: EarlierRemedies, wanted: int
) -> list[Result]:
    """Every result that has a cause gets them. A series' first `earlier` remedy stays first while it works."""
    if not any(result.cause for result in results):
        return list(results)
    if not peeks(whole):
        return _WholeMetric(whole, results, find_remedies, wanted).advised(earlier)
    own = [result.without_peeking() for result in results]
    if any(result.cause for result in own):
        # A remedy that changes the rule would pass at one look for the wrong reason.
        earlier = {key: [each for each in its if "inference" not in each.settings] for key, its in earlier.items()}
        own = _WholeMetric(at_last_look(whole), own, find_remedies, wanted).advised(earlier)
    results = [replace(result, metric_remedies=its.remedies) for result, its in zip(results, own, strict=True)]
    advised = _WholeMetric(whole, results, find_peeking_remedies, wanted).advised({})
    return [
        result
        if result.remedies
        else replace(result, ruled_out_remedies=result.ruled_out_remedies or its.ruled_out_remedies)
        for result, its in zip(advised, own, strict=True)
    ]


def _arms(result: Result) -> _Arms:
    """Equal arms share one simulation."""
    return result.key.segment, result.key.comparison.split, result.key.comparison.treatment


def _is_alike(one: Candidate, other: Candidate) -> bool:
    """Whether they differ only in degree, as two caps do."""
    return (one.settings.keys(), one.invasiveness) == (other.settings.keys(), other.invasiveness)


def _lift(proven: Proven) -> float:
    return proven.remedy.detectable_lift or math.inf


def _in_order(found: Sequence[Proven], flaws: Callable[[Proven], tuple[bool, int]]) -> list[Proven]:
    """By their flaws and then the mildest first, except that one which costs much more power follows its rival."""

    def is_outdone(proven: Proven, rival: Proven) -> bool:
        if rival.is_useful and not proven.is_useful:
            return _lift(rival) < _lift(proven)
        # More traffic, another question or fewer looks buy power with something that the team may not have to give.
        is_fair = not proven.is_useful or (not rival.changes_plan and flaws(rival) <= flaws(proven))
        return is_fair and _lift(proven) > MUCH_WEAKER * _lift(rival)

    waiting, ordered = sorted(found, key=lambda proven: (flaws(proven), proven.invasiveness, _lift(proven))), []
    while waiting:
        ordered.append(next(each for each in waiting if not any(is_outdone(each, rival) for rival in waiting)))
        waiting = [each for each in waiting if each is not ordered[-1]]
    return ordered


class _WholeMetric:
    def __init__(self, whole: PreparedMetric, results: Sequence[Result], find: _Finder, wanted: int) -> None:
        self.whole, self.results, self.find, self.wanted = whole, results, find, wanted
        self.series: dict[_Arms, Result] = {}
        for result in results:
            if result.verdict != "error":
                self.series.setdefault(_arms(result), result)
        self.parts: dict[Segment | None, PreparedMetric] = {None: whole}
        # A remedy may adjust for a segment's column, so the segments need those too.
        for segment, *part in segment_data(replace(whole.data, candidate_covariates=whole.data.pre_experiment)):
            if any(segment == arms[0] for arms in self.series):
                self.parts[segment] = prepare_segment(whole, *part)  # type: ignore[arg-type]
        self._broken: dict[str, dict[_Arms, str]] = {}
        self._found: dict[_Arms, list[Proven]] = {}

    def advised(self, earlier: EarlierRemedies) -> list[Result]:
        failing = {arms: result for arms, result in self.series.items() if result.cause}
        self._found = {arms: self._tonights(result, earlier.get(result.key, ())) for arms, result in failing.items()}
        pool = {each.candidate.name: each.candidate for proven in self._found.values() for each in proven}
        advice = {}
        for arms, result in failing.items():
            ranked = self._ranked(result, self._found[arms], list(pool.values()), earlier.get(result.key, ()))
            advice[arms] = ranked, None if ranked else self._ruled_out(result)
        return [
            replace(result, remedies=advice[_arms(result)][0], ruled_out_remedies=advice[_arms(result)][1])
            if result.cause
            else result
            for result in self.results
        ]

    def _tonights(self, result: Result, earlier: Sequence[Remedy]) -> list[Proven]:
        """Most of a search goes to changes that fail, so it is made again only if the earlier remedies won't do."""
        lasting = {Candidate.of(remedy).name for remedy in earlier if remedy.lasts is not False}
        if len(lasting) >= self.wanted:
            found = self._search(result, only=lasting)
            if sum(proven.remedy.lasts is not False for proven in found) >= self.wanted:
                return found
        return self._search(result)

    def _search(self, result: Result, allowed_only: bool = True, only: Set[str] = frozenset()) -> list[Proven]:
        progress.step = f"remedies for {result.metric} at {result.split}"
        return self.find(Search(self.parts[result.key.segment], result, self.wanted, allowed_only, only))

    def _ranked(
        self, result: Result, own: list[Proven], pool: Sequence[Candidate] = (), earlier: Sequence[Remedy] = ()
    ) -> tuple[Remedy, ...]:
        """`pool` has the other series' remedies, one of which may do for this one and leave less broken."""

        def broken(candidate: Candidate) -> tuple[str, ...]:
            others = self._left_broken(candidate).items() if len(self.series) > 1 else ()
            return tuple(dict.fromkeys(label for arms, label in others if arms != _arms(result)))

        def flaws(proven: Proven) -> tuple[bool, int]:
            return proven.remedy.lasts is False, len(broken(proven.candidate))

        found, tried = _in_order(own, flaws), {proven.candidate.name for proven in own}
        mildest = min(own, key=lambda proven: (proven.remedy.lasts is False, proven.invasiveness), default=None)
        for candidate in sorted(pool, key=lambda each: each.invasiveness):
            alike = [proven for proven in found if _is_alike(proven.candidate, candidate)]
            rivals = alike or [each for each in found if each is mildest or each.invasiveness <= candidate.invasiveness]
            if candidate.name in tried or any(flaws(rival) <= (False, len(broken(candidate))) for rival in rivals):
                continue
            if _arms(result) in self._left_broken(candidate):
                continue
            proven = self._proven(result, candidate, is_new=True)
            if proven and all(flaws(proven) < flaws(rival) for rival in rivals):
                # Another rule on its own stays listed, since it may be the one to set for every metric.
                kept = [each for each in found if each not in alike or each.remedy.changes_only_rule]
                found = _in_order([proven, *kept], flaws)
        if earlier and not self.whole.settings.rules_out(earlier[0].settings):
            candidate = Candidate.of(earlier[0])
            same = [proven for proven in found if proven.candidate.name == candidate.name]
            first = same[0] if same else self._proven(result, candidate, is_new=False)
            if first and (first.remedy.detectable_lift or not any(each.remedy.detectable_lift for each in found)):
                found = [first, *(proven for proven in found if proven is not first)]
        return tuple(replace(proven.remedy, leaves_broken=broken(proven.candidate)) for proven in found)

    def _ruled_out(self, result: Result) -> tuple[Remedy, ...] | None:
        """What would work, if the team could apply anything."""
        settings = self.whole.settings
        if not settings.restricts_remedies:
            return None
        found = self._ranked(result, self._search(result, allowed_only=False))
        marked = (replace(remedy, ruled_out_by=settings.rules_out(remedy.settings)) for remedy in found)
        return tuple(remedy for remedy in marked if remedy.ruled_out_by) or None

    def _proven(self, result: Result, candidate: Candidate, is_new: bool) -> Proven | None:
        trial = Trial.of(self.parts[result.key.segment], result, candidate)
        try:
            return trial.prove(is_new) if trial else None
        except DataError:
            return None

    def _left_broken(self, candidate: Candidate) -> dict[_Arms, str]:
        """The series that it breaks or doesn't make valid, each with its label under the change."""
        if candidate.name not in self._broken:
            broken = {}
            for arms, result in self.series.items():
                if any(proven.candidate.name == candidate.name for proven in self._found.get(arms, ())):
                    continue
                comparison = changed_comparison(result.key.comparison, candidate)
                if self._is_broken(result, candidate):
                    broken[arms] = series_label(result.segment, comparison.split.label)
            self._broken[candidate.name] = broken
        return self._broken[candidate.name]

    def _is_broken(self, result: Result, candidate: Candidate) -> bool:
        comparison, segment = changed_comparison(result.key.comparison, candidate), result.key.segment
        if (metric := changed_metric(self.parts[segment], candidate)) is None:
            return True
        if candidate.settings.keys() == {"split"} and comparison == result.key.comparison:
            return result.is_broken
        try:
            # As in the history, what was broken stays so until it is valid.
            is_fine = probes.is_valid if result.is_broken else probes.is_sound
            return bool(metric.untestable_reason) or not is_fine(metric, comparison)
        except DataError:
            return True
