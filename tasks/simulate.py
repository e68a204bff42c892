"""One task per metric."""

from datetime import date
from pathlib import Path

from prefect import task

from aavalid.analysis import analyse
from aavalid.catalog.model import Metric
from aavalid.catalog.own_tests import find_own_tests_in
from aavalid.data.source_data import SourceData
from aavalid.results import Result
from aavalid.tasks.parcel import Parcel


@task(name="simulate", task_run_name="simulate {name} as of {as_of}", persist_result=False)
def simulate_metric(
    name: str, as_of: date, work: Parcel[tuple[Metric, SourceData]], catalog_folder: Path
) -> Parcel[list[Result]]:
    metric, data = work.take()
    find_own_tests_in(catalog_folder, [metric])  # a Dask worker never loads the catalog
    return Parcel(analyse(name, data.metric_data(metric), metric))
