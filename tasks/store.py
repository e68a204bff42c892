"""One writer stores a date's results."""

from datetime import date

from prefect import task

from aavalid.history.store import History, Stored
from aavalid.model.results import Result
from aavalid.tasks.parcel import Parcel


@task(name="store", task_run_name="store {as_of}", persist_result=False)
def store_results(history: History, as_of: date, results: Parcel[list[Result]]) -> Parcel[Stored]:
    return Parcel(history.store(results.take()))
