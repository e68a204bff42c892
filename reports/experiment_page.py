"""An experiment's page, for a product manager: any problem first, and then a row for each metric."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta

from aavalid.history.snapshot import Snapshot
from aavalid.messages import experiment_news, experiment_rows
from aavalid.messages.experiment_rows import ScorecardRow
from aavalid.messages.page_names import experiment_page_path
from aavalid.messages.problems import NEXT_STEPS, PROBLEM_TITLES
from aavalid.model.experiment_results import ExperimentResult, Problem
from aavalid.reports.templating import render

_TONES: dict[experiment_news.Status, str] = {
    "problem": "invalid",
    "doubtful": "invalid",
    "unchecked": "error",
    "sound": "valid",
}


@dataclass(frozen=True)
class ProblemView:
    title: str
    sentence: str
    next_step: str
    since: date | None


@dataclass(frozen=True)
class ExperimentView:
    experiment: ExperimentResult
    findings_since: Mapping[str, date] = field(default_factory=dict)
    failed_check: ExperimentResult | None = None
    """A later check than the one that is shown, which gave only an error."""

    @property
    def tone(self) -> str:
        return _TONES[experiment_news.status(self.experiment)]

    @property
    def headline(self) -> str:
        return experiment_news.headline(self.experiment)

    @property
    def problems(self) -> list[ProblemView]:
        return [self._problem(problem) for problem in self.experiment.serious_problems]

    @property
    def last_day(self) -> date | None:
        return self.experiment.end and self.experiment.end - timedelta(days=1)

    @property
    def arms_text(self) -> str:
        return experiment_rows.arms_text(self.experiment)

    @property
    def chance_text(self) -> str:
        return experiment_rows.chance_text(self.experiment)

    @property
    def rows(self) -> list[ScorecardRow]:
        """Significant results first, since those are what a decision rests on."""
        rows = experiment_rows.rows(self.experiment)
        return sorted(rows, key=lambda row: row.outcome not in ("higher", "lower"))

    def _problem(self, problem: Problem) -> ProblemView:
        kind = problem.kind
        return ProblemView(PROBLEM_TITLES[kind], problem.sentence, NEXT_STEPS[kind], self.findings_since.get(kind))


def experiment_pages(snapshot: Snapshot) -> Iterator[tuple[str, ExperimentView]]:
    """The address of each experiment's page, and the `view` that experiment_page.html takes."""
    for stored in snapshot.experiments:
        shown = stored.checked or stored.latest
        failed_check = stored.latest if stored.latest.error and stored.checked else None
        yield experiment_page_path(shown.name), ExperimentView(shown, stored.findings_since, failed_check)


def render_experiments(experiments: Sequence[ExperimentResult], as_of: date, errors: Sequence[str]) -> str:
    """One self-contained page."""
    views = [ExperimentView(experiment) for experiment in experiments]
    return render("experiments.html", views=views, errors=errors, as_of=as_of, address=None)
