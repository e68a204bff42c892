import os
import resource
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pytest

from aavalid.history import file
from aavalid.history.file import HistoryError, HistoryHeldError
from tests.flows.processes import FORKS, exit_code, preload, started
from tests.history.nights import ask, day, make_history, night, notebook

NOBODY = 65534
preload("pandas", "pyarrow.dataset", "tests.history.nights")


def finishes(process):
    return exit_code(process) == 0


def store_nights(folder, metric, count):
    for number in range(count):
        assert make_history(folder, {metric: {}}).store([night(number, metric=metric)]).spooled is None


def prune_often(folder):
    for _ in range(4):
        make_history(folder).prune(day(0))
        time.sleep(0.05)


def test_overlapping_processes_threads_and_prunes_all_land(tmp_path):
    processes = [started(store_nights, tmp_path, name, 4) for name in "ab"] + [started(prune_often, tmp_path)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: store_nights(tmp_path, name, 4), "cd"))
    assert all(map(finishes, processes))
    assert ask(tmp_path, "select metric, count(*) from draws group by all order by all") == [(m, 20) for m in "abcd"]


def work_until_killed(folder, verb, ready):
    history = make_history(folder, {"a": {}, "b": {}})
    for count in range(1, 1000):
        if verb == "store":
            history.store([night(0, metric=name, draws=20_000 + count) for name in "ab"])
        else:
            history.prune(day(0))
        ready.set()


@pytest.mark.parametrize("verb", ["store", "prune"])
def test_kill_9_leaves_history_whole(tmp_path, verb):
    history = make_history(tmp_path, {"a": {}, "b": {}})
    history.store([night(0, metric=name, draws=20_000) for name in "ab"])
    for delay in (0.03, 0.07, 0.11, 0.16, 0.22):
        ready = FORKS.Event()
        process = started(work_until_killed, tmp_path, verb, ready)
        assert ready.wait(60)
        time.sleep(delay)
        process.kill()
        process.join()
        a, b = (series.latest.simulations for series in history.snapshot().series)
        assert a == b
        assert ask(tmp_path, "select count(*) from simulations") == [(a + b,)]
    assert history.store([night(1, metric="a")]).results[0].change == "steady"
    assert {path.name for path in tmp_path.iterdir()} == {"history.duckdb", "history.duckdb.lock"}


def test_results_wait_beside_a_held_file_and_are_stored_in_order(tmp_path):
    make_history(tmp_path).store([night(0)])
    history = make_history(tmp_path, history_wait_seconds=0.2)
    with notebook(tmp_path, read_only=False):
        history.verify()
        first = history.store([night(1, draws=3), night(2, draws=4)])
        history.store([night(1, "invalid", draws=6), night(2, "error")])
        with pytest.raises(HistoryHeldError, match=r"still in use after 0\.2 s .*PID"):
            history.snapshot()
    assert (first.spooled.parent.name, first.results[0].change) == ("history.duckdb.waiting", None)

    assert history.store([night(3, "invalid")]).spooled is None
    assert ask(
        tmp_path, "select change, count(*) from results join draws using (as_of) group by as_of, change order by as_of"
    ) == [("new", 5), ("regressed", 6), ("recovered", 4), ("regressed", 5)]
    assert list(first.spooled.parent.iterdir()) == []


def test_a_read_only_notebook_delays_storing_but_not_the_finding(tmp_path):
    history = make_history(tmp_path, history_wait_seconds=0)
    history.store([night(0)])
    with notebook(tmp_path, read_only=True):
        stored = history.store([night(1, "invalid")])
        assert (stored.spooled.exists(), stored.results[0].change) == (True, "regressed")
        assert history.snapshot().series[0].latest == stored.results[0]
    assert ask(tmp_path, "select count(*) from results") == [(1,)]


def test_a_run_waits_for_a_file_that_is_soon_let_go(tmp_path):
    history = make_history(tmp_path)
    history.store([night(0)])
    with ThreadPoolExecutor() as pool:
        with notebook(tmp_path, read_only=False):
            storing = pool.submit(history.store, [night(1)])
            time.sleep(0.3)
            assert not storing.done()
        assert storing.result().spooled is None


def test_waiting_results_follow_a_rename_and_never_undo_a_later_run(tmp_path):
    history = make_history(tmp_path, history_wait_seconds=0)
    history.store([night(0)])
    with duckdb.connect(history.home.location):
        waiting = history.store([night(1, "invalid"), night(2, "invalid")]).spooled
    left_by_a_crash = waiting.read_bytes()
    renamed = make_history(tmp_path, {"new": {"renamed_from": "m"}})
    renamed.store([night(1, metric="new")])
    waiting.write_bytes(left_by_a_crash)
    renamed.store([])
    assert ask(tmp_path, "select metric, change from results order by as_of") == [
        ("new", change) for change in ("new", "steady", "regressed")
    ]


def run_out_of_room(folder, is_foreseen):
    history = make_history(folder)
    limit = 100_000 if is_foreseen else history.home.location.stat().st_size
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    if not is_foreseen:  # As when another program fills the disk during the write.
        file.require_room = lambda *_: None
    with pytest.raises(HistoryError, match="disk has room"):
        history.store([night(0, "invalid", draws=600_000)])


@pytest.mark.parametrize("is_foreseen", [True, False])
def test_a_disk_that_fills_is_a_clear_error_and_loses_nothing(tmp_path, is_foreseen):
    make_history(tmp_path).store([night(0)])
    assert finishes(started(run_out_of_room, tmp_path, is_foreseen))
    assert ask(tmp_path, "select verdict, (select count(*) from draws) from results") == [("valid", 5)]
    assert make_history(tmp_path).store([night(1)]).results[0].change == "steady"


def use_without_write_access(folder):
    history = make_history(folder)
    history.preview([night(1)])  # Loads what it needs while the installation can still be read.
    if os.geteuid() == 0:
        os.setuid(NOBODY)
    with pytest.raises(HistoryError, match="may write to the file and its folder"):
        history.store([night(1)])
    assert history.snapshot().as_of == day(0)


def test_a_read_only_folder_is_a_clear_error_and_can_still_be_read():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make_history(folder).store([night(0)])
        folder.chmod(0o555)
        assert finishes(started(use_without_write_access, folder))
        assert ask(folder, "select count(*) from results") == [(1,)]
