"""Checks a catalog's real experiments: what `aavalid experiments` and a nightly run share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aavalid.analysis.experiments.checking import check_experiment
from aavalid.analysis.experiments.levels import EVERY_NIGHT
from aavalid.analysis.experiments.overlap import Assigned, shared_assignment_problem
from aavalid.commands.experiments.listing import Listed, list_experiments
from aavalid.commands.experiments.scorecards import Scorecards, scorecard_names
from aavalid.errors import AavalidError, DataError
from aavalid.messages.formats import counted, listed
from aavalid.model.catalog import Catalog
from aavalid.model.enrolment import Enrolment
from aavalid.model.experiment_results import ExperimentResult
from aavalid.model.experiments import ExperimentSettings
from aavalid.model.metric_data import Factor
from aavalid.model.settings import MAX_SEGMENT_LEVELS
from aavalid.model.splits import MAX_ARMS
from aavalid.sources.arms import read_arms
from aavalid.sources.columns import as_array, factor, plain, taken
from aavalid.sources.enrolment import groupings_and_times
from aavalid.sources.warehouse.exposures import FirstExposures

Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]
"""Takes a description and a total, and gives the function to call after each step."""
Guard = Callable[[float, Callable[[], ExperimentResult]], ExperimentResult]
"""Runs one experiment's simulations within a limit in seconds, or raises AavalidError."""


@dataclass
class CheckedExperiments:
    experiments: list[ExperimentResult] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """What went wrong apart from any one experiment, such as an exposure table that can't be read."""
    notes: list[str] = field(default_factory=list)


def check_experiments(
    catalog: Catalog,
    as_of: date,
    names: Sequence[str] = (),
    *,
    finished: bool = False,
    progress: Progress = lambda *_: nullcontext(lambda: None),
    guard: Guard = lambda _, work: work(),
) -> CheckedExperiments:
    """The named experiments, or else the running ones, with the finished ones too if asked."""
    listing = list_experiments(catalog, as_of)
    chosen, everyone = listing.chosen(catalog, names, finished), list(listing.experiments.values())
    sound = [each for each in chosen if not each.error]
    errors = {each.name: each.error for each in chosen if each.error}
    found: dict[str, ExperimentResult] = {}
    with progress("Checking experiments", len(sound)) as advance:
        needed = [other for other in everyone if other in sound or any(each.may_follow(other) for each in sound)]
        exposed = _read_exposed(needed, errors)
        assigned = _assigned(exposed)
        for together in _by_table(each for each in sound if each.name in exposed):
            scorecards = Scorecards(catalog, together)
            for each in together:
                others = {o.name: assigned[o.name] for o in needed if each.may_follow(o) and o.name in assigned}
                try:
                    found[each.name] = _check(each, exposed.pop(each.name), scorecards, assigned, others, guard)
                except AavalidError as error:
                    errors[each.name] = str(error)
                advance()
    results = [
        _described(
            found.get(each.name) or ExperimentResult(name=each.name, error=errors[each.name]), each, catalog, as_of
        )
        for each in chosen
    ]
    notes = [] if names or listing.errors else list(_notes(catalog, everyone, chosen, as_of))
    return CheckedExperiments(results, listing.errors, notes)


def _by_table(experiments: Iterable[Listed]) -> list[list[Listed]]:
    tables: dict[int, list[Listed]] = {}
    for each in experiments:
        tables.setdefault(id(each.table), []).append(each)
    return list(tables.values())


@dataclass(frozen=True, repr=False)  # a repr would put IDs in logs
class _Exposed:
    """An experiment's first exposures, without the IDs that were in several arms."""

    first: FirstExposures
    left_out: int
    settings: ExperimentSettings

    @classmethod
    def of(cls, first: FirstExposures, settings: ExperimentSettings) -> "_Exposed":
        kept = np.flatnonzero(~first.in_several_arms)
        columns = {name: taken(column, kept) for name, column in first.columns.items()}
        ids, arms = taken(first.ids, kept), taken(first.arms, kept)
        rest = FirstExposures(ids, arms, first.times[kept], first.in_several_arms[kept], columns)
        return cls(rest, len(first.times) - len(kept), settings)

    def arms(self) -> Factor:
        """Control first, under the names to show."""
        if not len(self.first.times):
            raise DataError("every ID is in more than one arm, so it is not the IDs that were randomised")
        found, declared = factor(self.first.arms, "arm", MAX_ARMS), self.settings.arms
        if not declared:
            return read_arms(self.first.arms, "arm", self.settings.control, "the experiment's `control`")
        if set(found.levels) != declared.keys():
            raise DataError(f"its `arms` are {listed(list(declared))}, but its exposures have {listed(found.levels)}")
        places = np.array([list(declared).index(level) for level in found.levels], np.int32)
        return Factor(places[found.codes], tuple(declared.values()))

    def enrolment(self, segments: Sequence[str]) -> Enrolment:
        first, arms = self.first, self.arms()
        levels = {name: factor(first.columns[name], name, MAX_SEGMENT_LEVELS) for name in segments}
        groupings, _ = groupings_and_times(first.columns)
        return Enrolment(arms, self.left_out, levels, groupings, {"entry time": first.times}, first.times)


def _read_exposed(experiments: Sequence[Listed], errors: dict[str, str]) -> dict[str, _Exposed]:
    """Adds to `errors` the reason for each that is not returned."""
    exposed: dict[str, _Exposed] = {}
    for together in _by_table(experiments):
        reason = "the exposure table changed while it was being read; run again once it is loaded"
        try:
            firsts = together[0].table.first_exposures({each.name: (each.start, each.end) for each in together})
            exposed |= {e.name: _Exposed.of(firsts[e.name], e.settings) for e in together if e.name in firsts}
        except DataError as error:
            reason = f"its exposures could not be read: {error}"
        errors |= {each.name: reason for each in together if each.name not in exposed and each.name not in errors}
    return exposed


def _assigned(exposed: dict[str, _Exposed]) -> dict[str, Assigned]:
    """Numbers the IDs alike in all experiments. Another experiment's control doesn't matter, and needn't be known."""
    ids = [plain(each.first.ids) for each in exposed.values()]
    if len({column.type for column in ids}) > 1:
        ids = [column.cast(pa.large_string()) for column in ids]
    if not sum(map(len, ids)):
        return {}
    encoded = pc.dictionary_encode(pa.chunked_array([chunk for column in ids for chunk in column.chunks]))
    people = as_array(pa.chunked_array([chunk.indices for chunk in encoded.chunks]), np.int32)
    assigned = {}
    for (name, each), own in zip(exposed.items(), np.split(people, np.cumsum(list(map(len, ids)))[:-1]), strict=True):
        with suppress(DataError):
            if len(own):
                arms = factor(each.first.arms, "arm", MAX_ARMS)
                names = tuple(each.settings.arms.get(level, level) for level in arms.levels)
                assigned[name] = Assigned(Factor(arms.codes, names), own)
    return assigned


def _check(
    experiment: Listed,
    exposed: _Exposed,
    scorecards: Scorecards,
    assigned: dict[str, Assigned],
    others: dict[str, Assigned],
    guard: Guard,
) -> ExperimentResult:
    name, enrolment = experiment.name, exposed.enrolment(experiment.table.segments)
    metrics = scorecards.metrics(experiment, exposed.first.ids, int(exposed.first.times.min()))
    shared = shared_assignment_problem(Assigned(enrolment.arms, assigned[name].people), others, EVERY_NIGHT)

    def work() -> ExperimentResult:
        return check_experiment(
            name, enrolment, metrics, experiment.settings.split, EVERY_NIGHT, shared_assignment=shared
        )

    return guard(scorecards.timeout_seconds(experiment), work)


def _described(found: ExperimentResult, experiment: Listed, catalog: Catalog, as_of: date) -> ExperimentResult:
    """With what the catalog says of it, and without the distributions, which no page of an experiment shows."""
    unsupported = [name for name in scorecard_names(catalog, experiment) if name in catalog.unsupported]
    light = (replace(r, as_of=as_of, p_values=None, differences=None, histograms=None) for r in found.results)
    return replace(
        found,
        as_of=as_of,
        start=experiment.start,
        end=experiment.end,
        running=experiment.running,
        owner=experiment.settings.owner,
        description=experiment.settings.description,
        results=tuple(light),
        unsupported_metrics={name: catalog.unsupported[name] for name in unsupported},
    )


def _notes(catalog: Catalog, everyone: list[Listed], chosen: list[Listed], as_of: date) -> Iterator[str]:
    if passed_over := len(everyone) - len(chosen):
        yield f"--all also checks {counted(passed_over, 'finished experiment')}."
    seen = {each.name for each in everyone}
    if unseen := [n for n, own in catalog.experiments.items() if n not in seen and (own.start or date.min) < as_of]:
        yield f"No exposure was found for {listed(unseen)}."
    for name, reason in catalog.unsupported_experiments.items():
        yield f"{name} can't be checked: {reason}"
