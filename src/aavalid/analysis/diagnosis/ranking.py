"""Gives each failing series of a metric its remedies, with the one that serves the whole metric best first."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

from aavalid.analysis.diagnosis import probes
from aavalid.analysis.diagnosis.candidates import Candidate
from aavalid.analysis.diagnosis.remedies import find_remedies
from aavalid.analysis.diagnosis.trials import Proven, Trial, changed_comparison, changed_metric
from aavalid.analysis.prepared import PreparedMetric
from aavalid.analysis.segments import following, prepare_segment, segment_data
from aavalid.errors import DataError
from aavalid.model.remedies import Remedy, series_label
from aavalid.model.results import Result
from aavalid.model.series import Segment, SeriesKey
from aavalid.model.splits import Split

_Arms = tuple[Segment | None, Split, float]


def with_remedies(
    whole: PreparedMetric, results: Sequence[Result], earlier: Mapping[SeriesKey, Remedy]
) -> list[Result]:
    """Every result that has a cause gets them. A series' `earlier` remedy stays first while it works."""
    failing = {_arms(result): result for result in reversed(results) if result.cause}
    if not failing:
        return list(results)
    metric = _WholeMetric(whole, results)
    found = {arms: find_remedies(metric.parts[arms[0]], result) for arms, result in failing.items()}
    pool = {_name(each.candidate): each.candidate for proven in found.values() for each in proven}
    advice = {}
    for arms, result in failing.items():
        ranked = metric.ranked(result, found[arms], list(pool.values()), earlier.get(result.key))
        advice[arms] = ranked, None if ranked else metric.ruled_out(result)
    return [
        replace(result, remedies=advice[_arms(result)][0], ruled_out_remedies=advice[_arms(result)][1])
        if result.cause
        else result
        for result in results
    ]


def _arms(result: Result) -> _Arms:
    """Equal arms share one simulation."""
    return result.key.segment, result.key.comparison.split, result.key.comparison.treatment


def _name(candidate: Candidate) -> str:
    return json.dumps([candidate.settings, candidate.replaced_splits], sort_keys=True)


def _is_alike(one: Candidate, other: Candidate) -> bool:
    """Whether they differ only in degree, as two caps do."""
    return (one.settings.keys(), one.invasiveness) == (other.settings.keys(), other.invasiveness)


class _WholeMetric:
    def __init__(self, whole: PreparedMetric, results: Sequence[Result]) -> None:
        self.whole = whole
        self.series = {_arms(result): result for result in results if result.verdict != "error"}
        self.parts: dict[Segment | None, PreparedMetric] = {None: whole}
        # A remedy may adjust for a segment's column, so the segments need those too.
        for segment, *part in segment_data(replace(whole.data, candidate_covariates=whole.data.pre_experiment)):
            if any(segment == arms[0] for arms in self.series):
                self.parts[segment] = prepare_segment(whole, *part)  # type: ignore[arg-type]
        self._broken: dict[str, dict[_Arms, str]] = {}

    def ranked(
        self, result: Result, own: list[Proven], pool: Sequence[Candidate] = (), earlier: Remedy | None = None
    ) -> tuple[Remedy, ...]:
        """`pool` has the other series' remedies, one of which may do for this one and leave less broken."""

        def broken(candidate: Candidate) -> tuple[str, ...]:
            others = self._left_broken(candidate).items() if len(self.series) > 1 else ()
            return tuple(dict.fromkeys(label for arms, label in others if arms != _arms(result)))

        def rank(proven: Proven) -> tuple[bool, int, float]:
            return not proven.remedy.lasts, len(broken(proven.candidate)), proven.invasiveness

        found, tried = sorted(own, key=rank), {_name(proven.candidate) for proven in own}
        for candidate in sorted(pool, key=lambda each: each.invasiveness):
            if _name(candidate) in tried or _arms(result) in self._left_broken(candidate):
                continue
            rivals = [proven for proven in found if _is_alike(proven.candidate, candidate)]
            rival = next(iter(rivals or found), None)
            if rival and len(broken(candidate)) >= len(broken(rival.candidate)) and rival.remedy.lasts:
                continue
            if (proven := self._proven(result, candidate, is_new=True)) and (not rival or rank(proven) < rank(rival)):
                found = sorted([proven, *(each for each in found if each not in rivals)], key=rank)
        if earlier and not self.whole.settings.rules_out(earlier.settings):
            is_other_scale = earlier.changes_question and earlier.removed_share is None  # A cap's is judged anew.
            candidate = Candidate(earlier.description, earlier.settings, 0, is_other_scale, earlier.replaced_splits)
            same = [proven for proven in found if _name(proven.candidate) == _name(candidate)]
            if kept := same[0] if same else self._proven(result, candidate, is_new=False):
                found = [kept, *(proven for proven in found if proven is not kept)]
        return tuple(replace(proven.remedy, leaves_broken=broken(proven.candidate)) for proven in found)

    def ruled_out(self, result: Result) -> tuple[Remedy, ...] | None:
        """What would work, if the team could apply anything."""
        settings = self.whole.settings
        if not settings.restricts_remedies:
            return None
        found = self.ranked(result, find_remedies(self.parts[result.key.segment], result, allowed_only=False))
        marked = (replace(remedy, ruled_out_by=settings.rules_out(remedy.settings)) for remedy in found)
        return tuple(remedy for remedy in marked if remedy.ruled_out_by) or None

    def _proven(self, result: Result, candidate: Candidate, is_new: bool) -> Proven | None:
        trial = Trial.of(self.parts[result.key.segment], result, candidate)
        try:
            return trial.prove(is_new) if trial and (not is_new or trial.looks_valid) else None
        except DataError:
            return None

    def _left_broken(self, candidate: Candidate) -> dict[_Arms, str]:
        """The series that it breaks or doesn't make valid, each with its label under the change."""
        if _name(candidate) not in self._broken:
            changed, broken = changed_metric(self.whole, candidate), {}
            for arms, result in self.series.items():
                comparison = changed_comparison(result.key.comparison, candidate)
                if changed is None or self._is_broken(result, candidate, changed):
                    broken[arms] = series_label(result.segment, comparison.split.label)
            self._broken[_name(candidate)] = broken
        return self._broken[_name(candidate)]

    def _is_broken(self, result: Result, candidate: Candidate, changed: PreparedMetric) -> bool:
        comparison, segment = changed_comparison(result.key.comparison, candidate), result.key.segment
        if candidate.settings.keys() == {"split"} and comparison == result.key.comparison:
            return result.is_broken
        try:
            metric = following(self.parts[segment], changed) if segment else changed
            # As in the history, what was broken stays so until it is valid.
            is_fine = probes.is_valid if result.is_broken else probes.is_sound
            return bool(metric.untestable_reason) or not is_fine(metric, comparison)
        except DataError:
            return True
