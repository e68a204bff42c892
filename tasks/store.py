"""One writer stores a date's results."""

from datetime import date

from prefect import task

from aavalid.history.store import History, Stored
from aavalid.model.experiment_results import ExperimentResult
from aavalid.model.results import Result
from aavalid.tasks.payload import Payload


@task(name="store", task_run_name="store {as_of}", persist_result=False)
def store_results(
    history: History, as_of: date, night: Payload[tuple[list[Result], list[ExperimentResult]]]
) -> Payload[Stored]:
    with night.used() as (results, experiments):
        return Payload(history.store(results, experiments))
