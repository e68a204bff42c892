"""An experiment's page, for a product manager: any problem first, and then a row for each metric."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta

from aavalid.history.snapshot import Snapshot
from aavalid.messages.experiment_rows import ScorecardRow, rows
from aavalid.messages.page_names import experiment_page_path
from aavalid.model.catalog import Catalog
from aavalid.model.experiment_results import ExperimentResult
from aavalid.reports.metric_page import GonePage
from aavalid.reports.templating import render


@dataclass(frozen=True)
class ExperimentView:
    experiment: ExperimentResult
    findings_since: Mapping[str, date] = field(default_factory=dict)
    failed_check: ExperimentResult | None = None
    """A later check than the one that is shown, which gave only an error."""

    @property
    def last_day(self) -> date | None:
        return self.experiment.end and self.experiment.end - timedelta(days=1)

    @property
    def rows(self) -> list[ScorecardRow]:
        """Significant results first, since those are what a decision rests on."""
        return sorted(rows(self.experiment), key=lambda row: row.outcome not in ("higher", "lower"))


def experiment_pages(snapshot: Snapshot) -> Iterator[tuple[str, ExperimentView]]:
    """The address of each experiment's page, and the `view` that experiment_page.html takes."""
    for stored in snapshot.experiments:
        shown = stored.checked or stored.latest
        failed_check = stored.latest if stored.latest.error and stored.checked else None
        yield experiment_page_path(shown.name), ExperimentView(shown, stored.findings_since, failed_check)


def renamed_experiments(catalog: Catalog, snapshot: Snapshot) -> Iterator[GonePage]:
    stored = {each.latest.name for each in snapshot.experiments}
    for name in sorted(stored & catalog.experiments.keys()):
        yield from (
            GonePage(old, successor=name) for old in catalog.experiments[name].renamed_from if old not in stored
        )


def render_experiments(experiments: Sequence[ExperimentResult], as_of: date, errors: Sequence[str]) -> str:
    """One self-contained page."""
    views = [ExperimentView(experiment) for experiment in experiments]
    return render("experiments.html", views=views, errors=errors, as_of=as_of)
