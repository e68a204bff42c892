"""Where the metrics' tasks run: on threads, or on the Dask cluster that the catalog names."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from prefect.exceptions import TerminationSignal
from prefect.settings import get_current_settings
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from aavalid.errors import AavalidError
from aavalid.model.catalog import Catalog
from aavalid.stats.machine import thread_count

DASK_WAIT_SECONDS = 30
# A task sends three events and a log line, and Prefect Cloud's smallest plan takes 2,000 of those a minute. A fifth
# of that is left for the rest of the run.
CLOUD_TASKS_PER_MINUTE = 400


class ClusterError(AavalidError):
    """The Dask cluster can't take work."""


class Pace:
    """Call it before each task. On Prefect Cloud it waits until the task is within the rate limit."""

    def __init__(self) -> None:
        settings = get_current_settings()
        is_cloud = (settings.api.url or "").startswith(settings.cloud.api_url)
        self._gap_seconds = 60 / CLOUD_TASKS_PER_MINUTE if is_cloud else 0
        self._next_start = time.monotonic()

    def __call__(self) -> None:
        time.sleep(max(0, self._next_start - time.monotonic()))
        self._next_start = time.monotonic() + self._gap_seconds


@dataclass(frozen=True)
class Workers:
    runner: TaskRunner[Any]
    threads: int
    check_every_seconds: float | None = None
    require_alive: Callable[[], None] = lambda: None
    pace: Pace = field(default_factory=Pace)


def workers_for(catalog: Catalog) -> AbstractContextManager[Workers]:
    """Chosen inside the flow, since a deployment learns of its catalog only once it runs."""
    return _on_dask(catalog.runner.dask) if catalog.runner else _on_threads()


@contextmanager
def _on_threads() -> Iterator[Workers]:
    with ExitStack() as stack:
        runner = stack.enter_context(ThreadPoolTaskRunner[Any](max_workers=thread_count()))
        try:
            yield Workers(runner, thread_count())
        except (KeyboardInterrupt, TerminationSignal):
            stack.pop_all()  # a thread can't be stopped, and closing the runner would wait for each
            raise


@contextmanager
def _on_dask(address: str) -> Iterator[Workers]:
    try:
        from prefect_dask.task_runners import DaskTaskRunner
    except ImportError:
        raise ClusterError("runner: dask needs prefect-dask; install aavalid with its `dask` extra") from None
    with DaskTaskRunner(address=address, client_kwargs={"timeout": DASK_WAIT_SECONDS}) as runner:

        def require_alive() -> None:
            try:
                runner.client.wait_for_workers(1, timeout=DASK_WAIT_SECONDS)
            except (OSError, ValueError) as fault:
                raise ClusterError(f"The Dask cluster at {address} can't be used: {fault}") from None

        require_alive()
        yield Workers(runner, sum(runner.client.nthreads().values()), DASK_WAIT_SECONDS, require_alive)
