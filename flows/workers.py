"""Where the metrics' tasks run: on threads, or on the Dask cluster that the catalog names."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from aavalid.catalog.model import Catalog
from aavalid.errors import AavalidError, SettingsError
from aavalid.stats.machine import thread_count

DASK_WAIT_SECONDS = 30


@dataclass(frozen=True)
class Workers:
    runner: TaskRunner[Any]
    threads: int


@contextmanager
def workers_for(catalog: Catalog) -> Iterator[Workers]:
    """Chosen inside the flow, since a deployment learns of its catalog only once it runs."""
    if catalog.runner is None:
        threads = thread_count()
        with ThreadPoolTaskRunner[Any](max_workers=threads) as runner:
            yield Workers(runner, threads)
        return
    try:
        from prefect_dask import DaskTaskRunner
    except ImportError:
        raise SettingsError("runner: dask needs prefect-dask; install aavalid with its `dask` extra") from None
    with DaskTaskRunner(address=catalog.runner.dask) as cluster:
        try:
            cluster.client.wait_for_workers(1, timeout=DASK_WAIT_SECONDS)
        except (OSError, ValueError) as fault:
            raise AavalidError(f"The Dask cluster at {catalog.runner.dask} can't be used: {fault}") from None
        yield Workers(cluster, sum(cluster.client.nthreads().values()))
