"""A line in a task's log now and then, which shows that a long task has not hung."""

from contextlib import AbstractContextManager

from prefect import get_run_logger

from aavalid.stats.progress import REPORT_SECONDS, progress, reporting


def logging_progress(step: str) -> AbstractContextManager[None]:
    """Tasks share one `progress`, so the line gives the step that any of them began last."""
    progress.step, logger = step, get_run_logger()
    return reporting(lambda: logger.info("Still running. The run is now at %s", progress), REPORT_SECONDS)
