"""Runs flows from a command, with or without a configured Prefect server."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pkgutil import resolve_name
from typing import Any

from aavalid.flows.observer import Observer, observing
from aavalid.flows.server.health import ServerLostError, ServerRefusedError, health_error, wait_until_recorded
from aavalid.flows.server.imports import garbage_collection_paused
from aavalid.flows.server.starting import prefect_server, set_default_variables

# A command prints its own results and errors. The server still gets the log.
QUIET_CONSOLE = {
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_HANDLERS_DEBUG_LEVEL": "CRITICAL",
}
# Three retries of a request take 15 to 30 s, which outlasts a server's restart. Prefect's five take over a minute.
# A command's own server needs them too: it refuses a new flow run while another command writes to their database.
_RETRIES = 3

RunFlow = Callable[[str, Observer, dict[str, Any]], None]


@contextmanager
def flow_runner() -> Iterator[RunFlow]:
    """A server takes seconds to start, so enter this before any other slow work, imports included."""
    set_default_variables(QUIET_CONSOLE)
    try:
        with prefect_server() as connect:
            yield partial(_run_flow, connect)
    except KeyboardInterrupt:  # Python's usual exit would wait for every running simulation.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)


def _run_flow(connect: Callable[[], str], entrypoint: str, observer: Observer, parameters: dict[str, Any]) -> None:
    """Leaves the outcome with the observer. The flow is imported here, by name, while the server starts."""
    with garbage_collection_paused():
        from prefect.exceptions import PrefectHTTPStatusError
        from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings

        flow = resolve_name(entrypoint)
    own_url = connect()
    observed = observing.set(observer)
    try:
        with temporary_settings(set_defaults={PREFECT_CLIENT_MAX_RETRIES: _RETRIES}):
            state = flow(**parameters, return_state=True)
        if observer.outcome is None:
            state.result()  # raises whatever stopped the flow
        if own_url and observer.last_task_run:
            wait_until_recorded(observer.last_task_run)
    except Exception as error:
        if health_error():
            raise ServerLostError from None
        if isinstance(error, PrefectHTTPStatusError):
            raise ServerRefusedError(error.response.status_code, error.response.reason_phrase) from None
        raise
    finally:
        observing.reset(observed)
