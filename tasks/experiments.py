"""The running experiments, in one task, since a source is read once for all of them."""

from datetime import date

from prefect import get_run_logger, task

from aavalid.commands.experiments.checking import CheckedExperiments, check_experiments
from aavalid.errors import AavalidError
from aavalid.model.catalog import Catalog
from aavalid.tasks.payload import Payload
from aavalid.tasks.progress_log import logging_progress
from aavalid.tasks.time_limit import within


@task(name="experiments", task_run_name="experiments as of {as_of}", persist_result=False)
def check_running_experiments(catalog: Payload[Catalog], as_of: date) -> Payload[CheckedExperiments]:
    """Raises nothing, so that the night's metrics are stored whatever happens here."""
    try:
        with logging_progress("the experiments"):
            checked = check_experiments(catalog.contents, as_of, guard=within)
        for note in checked.notes:
            get_run_logger().warning("%s", note)
        return Payload(checked)
    except AavalidError as fault:
        reason = str(fault)
    except Exception as fault:  # Its text may hold a password or an ID.
        reason = f"Checking the experiments crashed with {type(fault).__name__}; `aavalid experiments` shows where."
    return Payload(CheckedExperiments(errors=[reason]))
