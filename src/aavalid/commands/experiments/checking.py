"""Checks a catalog's real experiments: what `aavalid experiments` and a nightly run share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from datetime import date

from aavalid.analysis.experiments.checking import check_experiment
from aavalid.analysis.experiments.levels import EVERY_NIGHT
from aavalid.analysis.experiments.overlap import Assigned, shared_assignment_problem
from aavalid.commands.experiments.exposed import Exposed, by_table, numbered, read_exposed
from aavalid.commands.experiments.listing import Listed, list_experiments
from aavalid.commands.experiments.scorecards import Scorecards, sample_ids_of, scorecard_names
from aavalid.errors import AavalidError
from aavalid.messages.formats import listed
from aavalid.model.catalog import Catalog
from aavalid.model.experiment_results import ExperimentResult

_FEW_IDS = 100  # With fewer IDs, an arm of a few percent can be empty by chance.

ProgressBar = Callable[[str, int], AbstractContextManager[Callable[[], None]]]
"""Takes a description and a total, and gives the function to call after each step."""
Guard = Callable[[float, Callable[[], ExperimentResult]], ExperimentResult]
"""Runs one experiment's simulations within a limit in seconds, or raises AavalidError."""


@dataclass
class CheckedExperiments:
    experiments: list[ExperimentResult] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """What went wrong apart from any one experiment, such as an exposure table that can't be read."""
    notes: list[str] = field(default_factory=list)
    finished: int = 0
    """How many experiments were passed over as finished."""

    def with_unread(self, stored: Sequence[ExperimentResult], as_of: date) -> list[ExperimentResult]:
        """An exposure table that fails hides its experiments, so those that must still be running get its error.

        Their owners are then alerted, and their pages say that the check failed.
        """
        seen = {each.name for each in self.experiments}
        unread = [
            ExperimentResult(
                name=each.name,
                as_of=as_of,
                running=True,
                last_night=each.last_night,
                owner=each.owner,
                error=self.errors[0],
            )
            for each in (stored if self.errors else ())
            if each.name not in seen and as_of <= (each.last_night or date.min)
        ]
        return [*self.experiments, *unread]


def check_experiments(
    catalog: Catalog,
    as_of: date,
    names: Sequence[str] = (),
    *,
    finished: bool = False,
    progress: ProgressBar = lambda *_: nullcontext(lambda: None),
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
        exposed = read_exposed({each: sample_ids_of(catalog, each) for each in needed}, errors)
        assigned = numbered(exposed)
        for together in by_table(each for each in sound if each.name in exposed):
            scorecards = Scorecards(catalog, {each: exposed[each.name].stride for each in together})
            for each in together:
                others = {o.name: assigned[o.name] for o in needed if each.may_follow(o) and o.name in assigned}
                own = exposed.pop(each.name)
                try:
                    found[each.name] = _check(each, own, scorecards, assigned, others, guard)
                except AavalidError as error:
                    errors[each.name] = str(error)
                    if _has_just_begun(each, own):
                        found[each.name] = ExperimentResult(name=each.name)
                advance()
    results = [
        _described(
            found.get(each.name) or ExperimentResult(name=each.name, error=errors[each.name]), each, catalog, as_of
        )
        for each in chosen
    ]
    notes = [] if names or listing.errors else list(_notes(catalog, everyone, as_of))
    passed_over = 0 if names else sum(not each.is_flag for each in everyone) - len(chosen)
    return CheckedExperiments(results, listing.errors, notes, passed_over)


def _has_just_begun(experiment: Listed, exposed: Exposed) -> bool:
    """An experiment that began just before midnight may lack an arm on its first night, with nothing wrong."""
    is_first_night = experiment.running and (experiment.end - experiment.start).days == 1
    return is_first_night and len(exposed.first.times) < _FEW_IDS


def _check(
    experiment: Listed,
    exposed: Exposed,
    scorecards: Scorecards,
    assigned: dict[str, Assigned],
    others: dict[str, Assigned],
    guard: Guard,
) -> ExperimentResult:
    name, enrolment = experiment.name, exposed.enrolment(experiment.table.segments)
    metrics, large = scorecards.metrics(experiment, exposed), scorecards.large(experiment, exposed)
    shared = shared_assignment_problem(Assigned(enrolment.arms, assigned[name].people), others, EVERY_NIGHT)

    def work() -> ExperimentResult:
        return check_experiment(
            name, enrolment, metrics, experiment.settings.split, EVERY_NIGHT, shared_assignment=shared, large=large
        )

    return guard(scorecards.timeout_seconds(experiment), work)


def _described(found: ExperimentResult, experiment: Listed, catalog: Catalog, as_of: date) -> ExperimentResult:
    """Adds the dates and the catalog's details, and drops the distributions, which no experiment's page shows."""
    unsupported = [name for name in scorecard_names(catalog, experiment) if name in catalog.unsupported]
    light = (replace(r, as_of=as_of, p_values=None, differences=None, histograms=None) for r in found.results)
    return replace(
        found,
        as_of=as_of,
        start=experiment.start,
        end=experiment.end,
        running=experiment.running,
        last_night=experiment.last_night,
        owner=experiment.settings.owner,
        description=experiment.settings.description,
        results=tuple(light),
        unsupported_metrics={name: catalog.unsupported[name] for name in unsupported},
    )


def _notes(catalog: Catalog, everyone: list[Listed], as_of: date) -> Iterator[str]:
    if flags := [each.name for each in everyone if each.is_flag and each.running]:
        yield f"Only one arm, so not checked: {listed(flags)}."
    seen = {each.name for each in everyone}
    if unseen := [n for n, own in catalog.experiments.items() if n not in seen and (own.start or date.min) < as_of]:
        yield f"No exposure was found for {listed(unseen)}."
    for name, reason in catalog.unsupported_experiments.items():
        yield f"{name} can't be checked: {reason}"
