"""One task per metric."""

from datetime import date
from functools import partial
from pathlib import Path

from prefect import task

from aavalid.analysis.checks import analyse
from aavalid.catalog.custom_tests import find_custom_tests_in
from aavalid.model.catalog import Metric
from aavalid.model.remedies import Remedy
from aavalid.model.results import Result
from aavalid.model.series import SeriesKey
from aavalid.sources.source_data import SourceData
from aavalid.tasks.payload import Payload
from aavalid.tasks.progress_log import logging_progress
from aavalid.tasks.time_limit import within


@task(name="simulate", task_run_name="simulate {name} as of {as_of}", persist_result=False)
def simulate_metric(
    name: str,
    as_of: date,
    work: Payload[tuple[Metric, SourceData, dict[SeriesKey, tuple[Remedy, ...]]]],
    catalog_folder: Path,
) -> Payload[list[Result]]:
    with work.used() as (metric, data, last_remedies):
        find_custom_tests_in(catalog_folder, [metric])  # a Dask worker never loads the catalog
        simulate = partial(analyse, name, data.metric_data(metric), metric, earlier=last_remedies)
        with logging_progress(name):
            return Payload(within(metric.timeout_seconds, simulate))
