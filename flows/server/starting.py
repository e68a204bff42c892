"""Starts and stops a command's own server. Prefect reads its settings when it is imported, so it is imported late."""

import atexit
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from aavalid.errors import AavalidError
from aavalid.flows.server.health import ServerLostError, health_error

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}
# A run's own server has no UI, so it need not register block types, or stream events and logs.
FOR_ONE_RUN = {
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
    "PREFECT_SERVER_EVENTS_STREAM_OUT_ENABLED": "false",
    "PREFECT_SERVER_LOGS_STREAM_OUT_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_BATCH_SIZE": "500",
    # One write costs as much as ten task records, so they are written together. The interval is in whole seconds.
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "500",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
}
STOP_WAIT_SECONDS = 60
_EXCEPTION = re.compile(r"[\w.]+(Error|Exception): ")


def set_default_variables(variables: dict[str, str]) -> None:
    os.environ.update(variables | os.environ)


@contextmanager
def prefect_server(port: int = 0, *, schedules: bool = False) -> Iterator[Callable[[], str]]:
    """Gives a function that waits until Prefect has a server to talk to, and returns its address if it is our own."""
    set_default_variables(NO_TELEMETRY)
    if os.environ.get("PREFECT_API_URL"):
        yield lambda: _connect("")
        return
    command = [sys.executable, "-P", "-m", "aavalid.flows.server.program", str(port)]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        # In a session of its own, it outlasts a Ctrl-C long enough to record how the run ended.
        server = subprocess.Popen(
            [*command, "--schedules"] if schedules else command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if schedules else log,
            text=True,
            env=({} if schedules else FOR_ONE_RUN) | os.environ,
            start_new_session=True,
        )
        is_used = False

        def connect() -> str:
            nonlocal is_used
            assert server.stdout
            if line := server.stdout.readline():
                is_used = True
                return _connect(line.strip())
            log.seek(0)
            lines = log.read().splitlines()
            # Uvicorn's last line says only that it failed, so the exception before it is shown too.
            reasons = [line for line in lines[:-1] if _EXCEPTION.match(line)][-1:] + lines[-1:]
            raise AavalidError("\n".join(["Prefect's server did not start.", *reasons]))

        try:
            yield connect
        except ServerLostError:
            server.kill()
            server.wait()
            raise
        finally:
            if is_used:
                # Prefect sends its last logs and events as the threads end, which is before this is called.
                atexit.register(_stop, server)
            else:
                server.terminate()  # It ends at once, or if it has reached its database, once it has started.
                _stop(server)


def _connect(own_url: str) -> str:
    from prefect.context import refresh_global_settings_context

    if own_url:
        os.environ["PREFECT_API_URL"] = own_url
        os.environ["no_proxy"] = f"127.0.0.1,{os.environ.get('no_proxy', os.environ.get('NO_PROXY', ''))}"
        refresh_global_settings_context()
    if error := health_error():
        raise AavalidError(
            f"The Prefect server that PREFECT_API_URL names can't be reached ({type(error).__name__}). Start it, "
            "or unset PREFECT_API_URL, in the environment and in your Prefect profile, to run without one."
        )
    return own_url


def _stop(server: "subprocess.Popen[str]") -> None:
    assert server.stdin
    server.stdin.close()
    try:
        server.wait(STOP_WAIT_SECONDS)
    except subprocess.TimeoutExpired:
        server.kill()
