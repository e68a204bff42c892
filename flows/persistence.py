"""Opens the history for a run, and guards against a history or a report that a fresh container has lost."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import UUID

from prefect import get_client, get_run_logger
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.sorting import FlowRunSort
from prefect.runtime import deployment, flow_run

from aavalid.commands.outcome import Outcome
from aavalid.flows.ending import problems_noted
from aavalid.flows.observer import observer
from aavalid.history.file import HistoryError
from aavalid.history.ownership import claim
from aavalid.history.store import History
from aavalid.model.catalog import Catalog
from aavalid.reports.publish import has_report
from aavalid.storage.location import is_on_disk

_RUNS_TO_SEARCH = 50
_STORED_TAG = "aavalid-stored"


@contextmanager
def opened_history(catalog: Catalog, new_history: bool) -> Iterator[History]:
    """Its notices are logged at the end, however the run ends."""
    history = History(catalog, may_start_anew=new_history)
    try:
        yield history
    finally:
        for notice in history.notices:
            get_run_logger().warning("%s", notice)
            observer().log_progress(f"Warning: {notice}")


@contextmanager
def history_to_write(outcome: Outcome, catalog: Catalog, new_history: bool) -> Iterator[History]:
    """The catalog's history, claimed and verified. Its last good copy is renewed before the work, and after it."""
    is_deployed = bool(deployment.id)  # This asks the server, which may be gone by the end of the run.
    with opened_history(catalog, new_history) as history:
        claim(catalog, history)
        if not new_history:
            _refuse_lost_history(catalog, history)
        yield history
        with problems_noted(outcome):
            history.back_up()
            if is_deployed and history.exists():
                with get_client(sync_client=True) as client:
                    client.update_flow_run(UUID(flow_run.id), tags=[*flow_run.tags, _STORED_TAG])


def local_report_url(catalog: Catalog, history: History) -> str | None:
    """The address of a report on a disk that lasts. Call it before the night is stored.

    An earlier night's report shows that the disk lasts. On the very first night nothing can show that, so a command
    is trusted, and a deployment or a workflow, which may run in a fresh clone, is not.
    """
    if not is_on_disk(catalog.report_dir):
        return None
    is_first_command = not (deployment.id or os.environ.get("GITHUB_ACTIONS") or history.exists())
    with suppress(OSError):  # The step that renders the report will show the error.
        return catalog.report_dir.as_uri() if is_first_command or has_report(catalog.report_dir) else None
    return None


def _refuse_lost_history(catalog: Catalog, history: History) -> None:
    """With an empty history in its place, every metric would be announced as new, and none could regress."""
    if history.exists():
        return
    if _deployment_has_stored():
        sign = "this deployment has stored nights before"
    # On a disk, only the last good copy shows a loss. A user who removed it too, or named a new file, wants to restart.
    elif not is_on_disk(catalog.report_dir) and has_report(catalog.report_dir):
        sign = f"{catalog.report_dir} has a report of earlier nights"
    else:
        return
    if history.exists():  # A run that overlaps this one has just stored the first night.
        return
    raise HistoryError(
        f"There is no history at {catalog.history}, although {sign}. If it has moved, bring it there with "
        "`aavalid copy-history`. If each run starts in a fresh folder or container, keep the history in a bucket, as "
        "with `history: s3://bucket/history.duckdb`. To start with an empty history, run once with --new-history, or "
        "with the flow's parameter new_history."
    )


def _deployment_has_stored() -> bool:
    if not deployment.id:
        return False
    stored = FlowRunFilter.model_validate({"deployment_id": {"any_": [deployment.id]}, "tags": {"all_": [_STORED_TAG]}})
    with get_client(sync_client=True) as client:
        runs = client.read_flow_runs(flow_run_filter=stored, sort=FlowRunSort.START_TIME_DESC, limit=_RUNS_TO_SEARCH)
    # One deployment can be run with several catalogs.
    return any(run.parameters.get("catalog", "aavalid.yaml") == flow_run.parameters["catalog"] for run in runs)
