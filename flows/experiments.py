"""The step of both flows that checks the running experiments."""

from datetime import date

from aavalid.commands.outcome import Outcome
from aavalid.model.catalog import Catalog
from aavalid.model.experiment_results import ExperimentResult
from aavalid.tasks.experiments import check_running_experiments
from aavalid.tasks.payload import Payload


def add_experiments(outcome: Outcome, catalog: Catalog, as_of: date) -> list[ExperimentResult]:
    if not catalog.exposures:
        return []
    checked = check_running_experiments(Payload(catalog), as_of).take()
    outcome.experiments = checked.experiments
    outcome.problems += checked.errors
    return checked.experiments
