"""The same flow on a Dask cluster of separate worker processes."""

import sys
from contextlib import ExitStack

import pytest
from distributed import Client

from tests.flows.processes import background, eventually, free_port, is_listening, program
from tests.flows.shop import BREAKS

# A custom test, which kills the first worker that is well into it.
FATAL_ONCE = """
import itertools, os, pathlib, signal
from scipy.stats import ttest_ind
calls = itertools.count()
def test(control, treatment):
    fuse = pathlib.Path(__file__).with_name("fuse")
    if next(calls) == 50 and fuse.exists():
        fuse.unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    return ttest_ind(control.steady, treatment.steady).pvalue
"""


@pytest.fixture
def cluster(server, tmp_path):
    port = free_port()
    address, dask = f"tcp://127.0.0.1:{port}", program("dask")
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = [dask, "worker", address, "--nthreads", 1, "--no-nanny", *loopback]
    with ExitStack() as stack:
        stack.enter_context(background([dask, "scheduler", "--port", port, *loopback], tmp_path / "scheduler.log"))
        workers = [stack.enter_context(background(worker, tmp_path / f"{name}.log", cwd=tmp_path)) for name in "ab"]
        eventually(lambda: is_listening(port))
        with Client(address) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, workers


def test_results_are_those_of_threads_if_a_worker_dies_and_errors_if_all_do(
    aavalid, shop, cluster, monkeypatch, source_data
):
    address, workers = cluster
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (shop.folder / "fatal_once.py").write_text(FATAL_ONCE)
    own = shop.metric("steady", test="fatal_once:test", simulations=200)
    diagnosed = shop.metric("spiky", splits=["50/50"], diagnose=True)
    defaults = {"splits": ["50/50", "90/10"], "diagnose": False}
    shop.edit(metrics={"own": own, "spiky": diagnosed, "misspelt": shop.metric("stedy")}, defaults=defaults)
    draws = "select * from draws order by all"
    on_threads, draws_on_threads = aavalid("run", "--as-of", BREAKS, "--json"), shop.ask_history(draws)
    assert [metric for metric, verdict in on_threads.by_metric("verdict").items() if verdict == "error"] == ["misspelt"]

    shop.history = shop.folder / "on_dask.duckdb"
    shop.edit(runner={"dask": address}, history=shop.history.name)
    (shop.folder / "fuse").touch()
    on_dask = aavalid("run", "--as-of", BREAKS, "--json")
    assert {worker.poll() for worker in workers} == {None, -9}
    assert on_dask.results == on_threads.results
    assert shop.ask_history(draws) == draws_on_threads
    assert not source_data.alive

    monkeypatch.setattr("aavalid.flows.workers.DASK_WAIT_SECONDS", 2)
    (shop.folder / "fatal.py").write_text("import os\ndef test(control, treatment): os.kill(os.getpid(), 9)")
    fatal = {f"fatal_{number}": shop.metric("steady", test="fatal:test") for number in range(6)}
    shop.edit(metrics=fatal, defaults={"diagnose": False})
    ran = aavalid("run", "--as-of", BREAKS, "--json", *(f"--metric={name}" for name in fatal))
    assert [worker.poll() for worker in workers] == [-9, -9]
    assert ran.code == 2
    assert all("Dask cluster" in ran.by_metric("reason")[name] for name in fatal)


def test_a_cluster_that_is_down_is_an_error_for_each_metric(aavalid, shop, monkeypatch):
    monkeypatch.setattr("aavalid.flows.workers.DASK_WAIT_SECONDS", 1)
    shop.edit(runner={"dask": f"tcp://127.0.0.1:{free_port()}"})
    ran = aavalid("run", "--as-of", BREAKS, "--json")
    assert ran.code == 2
    assert "Dask cluster" in ran.by_metric("reason")["steady"]
    assert shop.reported() == {("steady", BREAKS): "error", ("spiky", BREAKS): "error"}
