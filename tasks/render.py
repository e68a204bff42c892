"""The report."""

from prefect import task

from aavalid.history.store import History
from aavalid.model.catalog import Catalog
from aavalid.reports.site import render_history
from aavalid.storage.location import Location
from aavalid.tasks.payload import Payload


@task(name="render", task_run_name="render", persist_result=False)
def render_report(catalog: Payload[Catalog], history: History) -> Location:
    return render_history(catalog.contents, history)
