"""One task per metric."""

from datetime import date
from functools import partial
from pathlib import Path

from prefect import get_run_logger, task

from aavalid.analysis.checks import analyse
from aavalid.catalog.custom_tests import find_custom_tests_in
from aavalid.model.catalog import Metric
from aavalid.model.remedies import Remedy
from aavalid.model.results import Result
from aavalid.model.series import SeriesKey
from aavalid.sources.source_data import SourceData
from aavalid.stats.progress import REPORT_SECONDS, progress, reporting
from aavalid.tasks.payload import Payload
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
        logger = get_run_logger()
        with reporting(lambda: logger.info("Still simulating. Now at %s", progress), REPORT_SECONDS):
            return Payload(within(metric.timeout_seconds, simulate))
