"""Runs flows from a command, with or without a configured Prefect server."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any

from aavalid.flows.observer import Observer, observing
from aavalid.flows.server.health import ServerLostError, health_error, no_retries_while_down, wait_until_recorded
from aavalid.flows.server.imports import garbage_collection_paused
from aavalid.flows.server.starting import prefect_server, set_default_variables

# A command prints its own results and errors. The server still gets the whole log.
QUIET_CONSOLE = {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL"}
# Our own server then records each task once, in bulk, at a third of the cost. The run waits for the last batch, so
# this pays only with many tasks.
BULK_RECORDING = {
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "3000",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "5",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_BATCH_SIZE": "500",
}
MANY_TASKS = 200


def run_flow(entrypoint: str, observer: Observer, parameters: dict[str, Any], tasks: int) -> None:
    """Leaves the outcome with the observer. The flow is named, so that it is imported while the server starts."""
    set_default_variables(QUIET_CONSOLE)
    if tasks >= MANY_TASKS:
        set_default_variables(BULK_RECORDING)
    observing.set(observer)
    with _ending_on_interrupt(), prefect_server() as connect:
        with garbage_collection_paused():
            flow = resolve_name(entrypoint)
        own_url = connect()
        try:
            with no_retries_while_down():
                state = flow(**parameters, return_state=True)
                if observer.outcome is None:
                    state.result()  # raises whatever stopped the flow
                if own_url and observer.last_task_run:
                    wait_until_recorded(observer.last_task_run)
        except Exception:
            if not health_error():
                raise
            raise ServerLostError(
                "Prefect's server stopped answering during the run, so its record of the run is incomplete."
            ) from None


@contextmanager
def _ending_on_interrupt() -> Iterator[None]:
    """Python's usual exit would wait for every simulation under way."""
    try:
        yield
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
