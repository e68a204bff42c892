"""Whether the server still answers, and whether it has recorded a run."""

import time
from uuid import UUID

from aavalid.errors import AavalidError

RECORDING_WAIT_SECONDS = 60


class ServerLostError(AavalidError):
    """The server stopped answering during a run. At exit, Prefect would try to reach it for minutes."""

    def __init__(self) -> None:
        super().__init__("Prefect's server stopped answering during the run, so its record of the run is incomplete.")


class ServerRefusedError(AavalidError):
    """The server is up, but answered with an error. Prefect's message has the address, which may hold a password."""

    def __init__(self, status: int, reason: str) -> None:
        refusal = f"{status} {reason}".strip()
        advice = (
            "Check PREFECT_API_KEY, or for a server of your own PREFECT_API_AUTH_STRING."
            if status in (401, 403)
            else "If it was only busy, run the command again."
        )
        super().__init__(f"Prefect's server refused a request with {refusal}. {advice}")


def health_error() -> Exception | None:
    from prefect import get_client

    try:
        with get_client(sync_client=True) as client:  # a client that has never connected fails without retries
            return client.api_healthcheck()
    except Exception as error:
        return error


def wait_until_recorded(last_task_run: UUID) -> None:
    """The server records task runs in the background, in order, and drops its backlog when it stops."""
    from prefect import get_client
    from prefect.client.schemas.filters import TaskRunFilter

    wanted = TaskRunFilter.model_validate({"id": {"any_": [last_task_run]}})
    deadline = time.monotonic() + RECORDING_WAIT_SECONDS
    with get_client(sync_client=True) as client:
        while time.monotonic() < deadline:
            if any(run.state and run.state.is_final() for run in client.read_task_runs(task_run_filter=wanted)):
                return
            time.sleep(0.05)
