"""Every use of what Prefect doesn't promise to keep. pyproject.toml bounds its version, and a test watches these."""


def send_backlog(timeout_seconds: float = 60) -> None:
    """Prefect would send its last events and logs at exit, when a server of our own is gone."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all(timeout=timeout_seconds)
    APILogWorker.drain_all(timeout=timeout_seconds)


def set_client_retries(retries: int) -> int:
    """Reaches every thread, and requests that are already under way. Returns the number that it replaced."""
    from prefect.settings import get_current_settings

    client = get_current_settings().client
    before, client.max_retries = client.max_retries, retries
    return before
