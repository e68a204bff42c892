"""Runs flows from a command, with or without a configured Prefect server.

Prefect reads its settings when it is imported, so this module imports it late.
"""

import gc
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any
from uuid import UUID

from aavalid.errors import AavalidError
from aavalid.flows.progress import ProgressBar, progress_bar

if TYPE_CHECKING:
    from prefect import State

    from aavalid.project.outcome import Outcome

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}
# A command prints its own results and faults. The server still gets the whole log.
QUIET_CONSOLE = {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL"}
# Block types are registered for the UI's sake, and a run's own server has no UI.
QUICK_START = {
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
}
RECORDING_WAIT_SECONDS = 60
STOP_WAIT_SECONDS = 60


def run_flow(entrypoint: str, bar: ProgressBar, parameters: dict[str, Any]) -> "Outcome":
    """The flow is named, not passed, so that it is imported while the server starts."""
    _set_defaults(QUIET_CONSOLE)
    progress_bar.set(bar)
    with _ending_on_interrupt(), prefect_server() as connect:
        with collector_spared():
            flow = resolve_name(entrypoint)
        own_url = connect()
        state = flow(**parameters, return_state=True)
        outcome = _outcome_of(state)
        if own_url:
            _wait_until_recorded(state.state_details.flow_run_id)
    return outcome


@contextmanager
def collector_spared() -> Iterator[None]:
    """For large imports. Modules never become garbage, so the collector need not walk them, then or at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _ending_on_interrupt() -> Iterator[None]:
    """Python's usual exit would wait for every simulation under way."""
    try:
        yield
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)


def _outcome_of(state: "State[Outcome]") -> "Outcome":
    from aavalid.project.outcome import RunError

    try:
        return state.result()
    except RunError as failure:
        return failure.outcome


def _set_defaults(variables: dict[str, str]) -> None:
    os.environ.update(variables | os.environ)


@contextmanager
def prefect_server(port: int = 0, *, schedules: bool = False) -> Iterator[Callable[[], str]]:
    """Gives a function that waits until Prefect has a server to talk to, and returns its address if it is our own."""
    _set_defaults(NO_TELEMETRY)
    if os.environ.get("PREFECT_API_URL"):
        yield lambda: _connect("")
        return
    command = [sys.executable, "-P", "-m", "aavalid.flows.own_server", str(port), *["--schedules"] * schedules]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        # In a session of its own, it outlasts a Ctrl-C long enough to record how the run ended.
        server = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if schedules else log,
            text=True,
            env=({} if schedules else QUICK_START) | os.environ,
            start_new_session=True,
        )

        def connect() -> str:
            assert server.stdout
            if line := server.stdout.readline():
                return _connect(line.strip())
            log.seek(0)
            raise AavalidError("".join(["Prefect's server did not start.\n", *log.readlines()[-3:]]).strip())

        try:
            yield connect
        finally:
            _stop(server)


def _connect(own_url: str) -> str:
    from prefect import get_client
    from prefect.context import refresh_global_settings_context

    if own_url:
        os.environ["PREFECT_API_URL"] = own_url
        os.environ["no_proxy"] = f"127.0.0.1,{os.environ.get('no_proxy', os.environ.get('NO_PROXY', ''))}"
        refresh_global_settings_context()
    with get_client(sync_client=True) as client:
        if fault := client.api_healthcheck():
            raise AavalidError(
                f"The Prefect server that PREFECT_API_URL names can't be reached ({type(fault).__name__}). Start it, "
                "or unset PREFECT_API_URL, in the environment and in your Prefect profile, to run without one."
            )
    return own_url


def _wait_until_recorded(flow_run_id: UUID) -> None:
    """The server records task runs in the background, in order, and drops its backlog when it stops."""
    from prefect import get_client
    from prefect.client.schemas.filters import TaskRunFilter

    last_task = TaskRunFilter.model_validate({"flow_run_id": {"any_": [flow_run_id]}, "name": {"any_": ["summarise"]}})
    deadline = time.monotonic() + RECORDING_WAIT_SECONDS
    with get_client(sync_client=True) as client:
        while time.monotonic() < deadline:
            if any(run.state and run.state.is_final() for run in client.read_task_runs(task_run_filter=last_task)):
                return
            time.sleep(0.05)


def send_backlog() -> None:
    """Prefect would send the last events and logs at exit, when a server of our own is gone."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all(timeout=STOP_WAIT_SECONDS)
    APILogWorker.drain_all(timeout=STOP_WAIT_SECONDS)


def _stop(server: "subprocess.Popen[str]") -> None:
    send_backlog()
    try:
        server.communicate(timeout=STOP_WAIT_SECONDS)
    except subprocess.TimeoutExpired:
        server.kill()
