"""The step of both flows that checks the running experiments."""

from contextlib import suppress
from datetime import date

from aavalid.commands.outcome import Outcome
from aavalid.history.experiments import stored_experiments
from aavalid.history.file import HistoryError
from aavalid.history.store import History
from aavalid.model.catalog import Catalog
from aavalid.model.experiment_results import ExperimentResult
from aavalid.tasks.experiments import check_running_experiments
from aavalid.tasks.payload import Payload


def add_experiments(outcome: Outcome, catalog: Catalog, history: History, as_of: date) -> list[ExperimentResult]:
    if not catalog.exposures:
        return []
    checked = check_running_experiments(Payload(catalog), as_of).take()
    stored: list[ExperimentResult] = []
    if checked.errors:  # The experiments that an unread exposure table hides get its error.
        with suppress(HistoryError), history.reading() as ledger:
            stored = [each.latest for each in stored_experiments(ledger, as_of)]
    outcome.experiments = checked.with_unread(stored, as_of)
    outcome.problems += checked.errors
    return outcome.experiments
