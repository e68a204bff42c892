"""What a run does so that its history lasts, and so that a disk which doesn't last misleads nobody."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import UUID

from prefect import get_client, get_run_logger
from prefect.client.schemas.filters import (
    DeploymentFilter,
    DeploymentFilterId,
    TaskRunFilter,
    TaskRunFilterName,
    TaskRunFilterState,
    TaskRunFilterStateType,
)
from prefect.client.schemas.objects import StateType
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
from aavalid.storage.location import is_on_disk, lies_in

_RUNS_TO_SEARCH = 50


@contextmanager
def history_to_write(outcome: Outcome, catalog: Catalog, new_history: bool) -> Iterator[History]:
    """The catalog's history, claimed and verified. Its last good copy is renewed before the work, and after it."""
    with _telling_notices(History(catalog, may_start_anew=new_history)) as history:
        claim(catalog, history)
        if not new_history:
            _refuse_lost_history(catalog, history)
        yield history
        with problems_noted(outcome):
            history.back_up()


@contextmanager
def history_to_read(catalog: Catalog, new_history: bool) -> Iterator[History]:
    with _telling_notices(History(catalog, may_start_anew=new_history)) as history:
        history.verify()
        yield history


def local_report_url(catalog: Catalog) -> str | None:
    """The address of a report on a disk that lasts. It asks Prefect's server, so call it before the night's work."""
    folder = catalog.report_dir
    # A history in a bucket shows that this disk isn't expected to last.
    if isinstance(folder, Path) and is_on_disk(catalog.history) and not _is_in_throwaway_clone(folder):
        return folder.as_uri()
    return None


@contextmanager
def _telling_notices(history: History) -> Iterator[History]:
    try:
        yield history
    finally:
        for notice in history.notices:
            get_run_logger().warning("%s", notice)
            observer().log_progress(f"Warning: {notice}")


def _refuse_lost_history(catalog: Catalog, history: History) -> None:
    """With an empty history in its place, every metric would be announced as new, and none could regress."""
    if history.exists():
        return
    if _deployment_has_stored():
        sign = "this deployment has stored nights before"
    elif not is_on_disk(catalog.report_dir) and has_report(catalog.report_dir):
        sign = f"{catalog.report_dir} has a report of earlier nights"
    else:
        return
    if history.exists():  # A run that overlaps this one has just stored the first night.
        return
    advice = (
        "If each run starts in a fresh folder or container, keep the history in a bucket, as with "
        "`history: s3://bucket/history.duckdb`."
        if is_on_disk(catalog.history)
        else "Check the catalog's `history`. If it has moved, bring the old one there with `aavalid copy-history`."
    )
    raise HistoryError(
        f"There is no history at {catalog.history}, although {sign}. {advice} To start with an empty history, run "
        "once with --new-history, or with the flow's parameter new_history."
    )


def _deployment_has_stored() -> bool:
    if not deployment.id:
        return False
    completed = TaskRunFilterState(type=TaskRunFilterStateType(any_=[StateType.COMPLETED]))
    with get_client(sync_client=True) as client:
        runs = client.read_flow_runs(
            deployment_filter=DeploymentFilter(id=DeploymentFilterId(any_=[UUID(deployment.id)])),
            # The year keeps out the task of a metric whose own name has "store" in it.
            task_run_filter=TaskRunFilter(name=TaskRunFilterName(like_="store 2"), state=completed),
            sort=FlowRunSort.START_TIME_DESC,
            limit=_RUNS_TO_SEARCH,
        )
    # One deployment can be run with several catalogs.
    return any(run.parameters.get("catalog", "aavalid.yaml") == flow_run.parameters["catalog"] for run in runs)


def _is_in_throwaway_clone(path: Path) -> bool:
    if (workspace := os.environ.get("GITHUB_WORKSPACE")) and lies_in(path, Path(workspace).resolve()):
        return True
    if not deployment.id or not lies_in(path, Path.cwd().resolve()):
        return False
    with get_client(sync_client=True) as client:
        steps = client.read_deployment(UUID(deployment.id)).pull_steps or []
    return any(name.rpartition(".")[2].startswith(("git_clone", "pull_")) for step in steps for name in step)
