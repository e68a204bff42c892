"""One query per source."""

from datetime import date

from prefect import task

from aavalid.errors import AavalidError, DataError
from aavalid.model.catalog import Catalog
from aavalid.sources.source_data import SourceData
from aavalid.sources.warehouse import extract
from aavalid.tasks.payload import Payload
from aavalid.tasks.progress_log import logging_progress


@task(name="extract", task_run_name="extract {source} as of {as_of}", persist_result=False)
def extract_source(catalog: Payload[Catalog], source: str, metrics: list[str], as_of: date) -> Payload[SourceData]:
    # Prefect logs an error with all its causes, and a driver's own text may hold a password or an ID.
    try:
        with logging_progress(f"the query of {source}"):
            return Payload(extract.extract(catalog.contents, source, metrics, as_of))
    except AavalidError as fault:
        reason = str(fault)
    except Exception as fault:
        reason = f"Reading source {source} crashed with {type(fault).__name__}."
    raise DataError(reason)
