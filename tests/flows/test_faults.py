"""What goes wrong at night, end to end. Nothing may be lost, and the next run must simply work."""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import pytest

from aavalid.errors import AavalidError
from aavalid.tasks import extract, notify, render, simulate, store, summarise
from aavalid.tasks.time_limit import within
from tests.flows.forked import start_aavalid
from tests.flows.processes import eventually, exit_code, finish, program, require
from tests.flows.shop import BEFORE, BREAKS, FIRST, STILL

HOLDS_OPEN = """
import duckdb, sys
held = duckdb.connect(sys.argv[1], read_only=sys.argv[2] == "reading")
print("held", flush=True)
sys.stdin.read()
"""


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("killed_after", "is_stored"),
    [
        ("aavalid.sources.warehouse.extract.extract", False),
        ("aavalid.tasks.simulate.analyse", False),
        ("aavalid.history.ledger.Ledger.add", False),
        ("aavalid.reports.publish._draft", True),
        ("pathlib.Path.replace", True),
        ("aavalid.alerts.dispatch.compose", True),
    ],
    ids=["extract", "simulate", "store", "render", "publish", "notify"],
)
def test_kill_9_leaves_history_and_report_whole(aavalid, shop, webhook, killed_after, is_stored):
    shop.edit(alerts={"urls": [f"json://{webhook.address}"]})
    aavalid("run", "--as-of", BEFORE)
    earlier, tonight = shop.stored(), {("steady", BREAKS): "valid", ("spiky", BREAKS): "invalid"}

    assert exit_code(start_aavalid("run", "--as-of", BREAKS, killed_after=killed_after)) == -signal.SIGKILL
    assert shop.stored() == (earlier | tonight if is_stored else earlier)
    assert set(shop.ask_history("select distinct metric, as_of from draws")) == set(shop.stored())
    assert shop.reported() in (earlier, tonight)
    pages = [shop.site / "index.html", *shop.site.glob("[!.]*/*.html")]
    assert [page.read_text().rstrip().endswith("</html>") for page in pages if ".aavalid" not in str(page)] == [
        True
    ] * 3

    assert aavalid("run", "--as-of", BREAKS).code == 1
    assert (shop.stored(), shop.reported()) == (earlier | tonight, tonight)
    assert len(webhook.received) == 1


def test_overlapping_runs_both_land(server, shop):
    """Each run's own test waits for the other's to start, so they reach the new history together."""
    (shop.folder / "meeting.py").write_text(
        "import os, pathlib, time\n"
        "from scipy.stats import ttest_ind\n"
        "def test(control, treatment):\n"
        "    pathlib.Path(f'{os.getpid()}.here').touch()\n"
        "    while len(list(pathlib.Path().glob('*.here'))) < 2:\n"
        "        time.sleep(0.01)\n"
        "    return ttest_ind(control.steady, treatment.steady).pvalue\n"
    )
    shop.edit(metrics={"meets": shop.metric("steady", test="meeting:test", simulations=100)})
    runs = [start_aavalid("run", "--as-of", FIRST, "--metric", "meets"), start_aavalid("run", "--as-of", BEFORE)]
    assert list(map(exit_code, runs)) == [0, 0]
    tonight = {(metric, BEFORE) for metric in ("steady", "spiky", "meets")}
    assert set(shop.stored()) == tonight | {("meets", FIRST)}
    assert set(shop.reported()) == tonight


@contextmanager
def notebook(history, mode):
    command = [sys.executable, "-c", HOLDS_OPEN, history, mode]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "held\n"
        yield


@pytest.mark.parametrize("mode", ["reading", "writing"])
def test_results_wait_beside_a_held_history_for_the_next_run(aavalid, shop, webhook, mode):
    shop.edit(history_wait_seconds=0.2, alerts={"urls": [f"json://{webhook.address}"]})
    aavalid("run", "--as-of", BEFORE)
    with notebook(shop.history, mode):
        held = aavalid("run", "--as-of", BREAKS, "--json")
    assert (held.code, held.by_metric("verdict")["spiky"]) == (2, "invalid")
    assert "the next run stores them" in held.err
    assert ("spiky", BREAKS) not in shop.stored()

    assert aavalid("run", "--as-of", STILL, "--json").by_metric("broken_since")["spiky"] == str(BREAKS)
    assert shop.stored()["spiky", BREAKS] == "invalid"
    assert len(webhook.received) == 1


def test_a_read_only_report_folder_loses_no_result_or_alert(aavalid, shop, webhook):
    as_a_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    require([*as_a_user, "true"], "root needs setpriv to be bound by permissions")
    shop.edit(alerts={"urls": [f"json://{webhook.address}"]})
    aavalid("run", "--as-of", BEFORE)
    report = files_in(shop.site)
    shop.site.chmod(0o555)
    ran = finish([*as_a_user, program("aavalid"), "run", "--as-of", BREAKS])
    shop.site.chmod(0o755)
    assert ran.returncode == 2
    assert f"could not be written to {shop.site}" in ran.stderr
    assert "Traceback" not in ran.stderr
    assert files_in(shop.site) == report
    assert (shop.stored()["spiky", BREAKS], len(webhook.received)) == ("invalid", 1)


def test_a_full_disk_keeps_the_last_report(aavalid, shop):
    """The report folder is a small disk of its own, with room for one report but not for the next one's draft."""
    on_own_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    require([*on_own_disk, f"mount -t tmpfs none {shop.folder}"], "needs unshare, to mount a small disk")
    aavalid("run", "--as-of", BEFORE)
    room = sum(len(text) + 4096 for text in files_in(shop.site).values())
    script = f"""cp -a site good && mount -t tmpfs -o size={room} none site && cp -a good/. site || exit 99
        {program("aavalid")} run --as-of {BREAKS} --json; code=$?
        diff -r good site >&2 && exit $code"""
    ran = finish([*on_own_disk, script])
    assert ran.returncode == 2, ran.stderr
    assert "No space left" in ran.stderr
    assert "Traceback" not in ran.stderr
    assert len(json.loads(ran.stdout)["results"]) == 2
    assert shop.stored()["spiky", BREAKS] == "invalid"


def test_a_partial_load_is_suspect_and_does_not_end_an_episode(aavalid, shop, server):
    aavalid("backfill", "--from", FIRST, "--to", BREAKS)
    shop.change_warehouse(
        f"delete from visits where day = '{BREAKS}' and steady < 23 or day = '{BREAKS}' and spiky > 99"
    )
    ran = aavalid("run", "--as-of", STILL, "--json")
    assert (ran.code, ran.by_metric("suspect")["spiky"], ran.by_metric("change")["spiky"]) == (2, True, None)
    assert server.last_run()["state_type"] == "FAILED"


def test_every_task_is_safe_to_retry(aavalid, shop, server, monkeypatch):
    """As under PREFECT_TASKS_DEFAULT_RETRIES=1. Each step does its work, and then fails once."""

    def fail_once(owner, name):
        function, failed = getattr(owner, name), []

        def flaky(*arguments, **keys):
            result = function(*arguments, **keys)
            if not failed:
                failed.append(name)
                raise ConnectionError(name)
            return result

        monkeypatch.setattr(owner, name, flaky)

    for task, owner, name in [
        (extract.extract_source, extract.extract, "extract"),
        (simulate.simulate_metric, simulate, "analyse"),
        (store.store_results, store.History, "store"),
        (render.render_report, render, "render_history"),
        (notify.notify_owners, notify, "_emit"),
        (summarise.leave_summary, summarise, "summary_markdown"),
    ]:
        monkeypatch.setattr(task, "retries", 1)
        fail_once(owner, name)
    assert aavalid("run", "--as-of", BREAKS).code == 1
    assert shop.stored() == shop.reported() == {("steady", BREAKS): "valid", ("spiky", BREAKS): "invalid"}
    assert len(server.events(server.last_run())) == 1

    shop.edit(metrics={"misspelt": shop.metric("stedy")})
    assert "stedy" in aavalid("run", "--as-of", BREAKS, "--no-store", "--json").by_metric("reason")["misspelt"]


def test_a_custom_test_that_hangs_is_an_error_and_the_run_still_ends(server, shop):
    (shop.folder / "hanging.py").write_text(
        "import threading\n"
        "def blocks(control, treatment): threading.Event().wait()\n"
        "def spins(control, treatment):\n"
        "    while True: pass\n"
    )
    hanging = {name: shop.metric("steady", test=f"hanging:{name}", timeout_seconds=0.5) for name in ("blocks", "spins")}
    shop.edit(metrics=hanging)
    assert exit_code(start_aavalid("run", "--as-of", BEFORE)) == 2
    reasons = dict(shop.ask_history("select metric, reason from results"))
    assert {name for name, reason in reasons.items() if "took over 0.5 s" in str(reason)} == set(hanging)
    assert shop.reported()["steady", BEFORE] == "valid"


def test_an_endless_loop_is_stopped_at_its_time_limit():
    def spin(threads):
        threads.append(threading.current_thread())
        while True:
            with suppress(Exception):
                int("x")

    threads = []
    with pytest.raises(AavalidError, match="timeout_seconds"):
        within(0.05, lambda: spin(threads))
    assert eventually(lambda: threads and not threads[0].is_alive())
