"""The commands with no Prefect server configured, as separate processes."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import httpx
import psutil
import pytest

from aavalid.flows.server.starting import NO_TELEMETRY
from tests.flows.prefect_api import Server
from tests.flows.processes import (
    background,
    eventually,
    finish,
    free_port,
    is_listening,
    program,
    require,
    running_with,
)
from tests.flows.shop import BEFORE, BREAKS, FIRST, ID_PREFIX, UNDATED, WINDOW

PASSWORD = "hunter2-s3cr3t"
# Loaded by every Python process of a run. It notes each host that is reached for, and lets only loopback through.
WATCHER = """
import os, sys
def watch(event, arguments):
    if event == "socket.getaddrinfo" or event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0]
        host = host.decode() if isinstance(host, bytes) else host
        with open(os.environ["HOSTS_LOG"], "a") as log:
            print(host, file=log)
        if host != "127.0.0.1":
            raise OSError("not loopback")
sys.addaudithook(watch)
"""
# What Prefect's server answers to a new flow run while another process writes to its SQLite database.
BUSY_THREE_TIMES = """
import httpx, pathlib
send = httpx.HTTPTransport.handle_request
def busy(transport, request):
    refusals = pathlib.Path(os.environ["REFUSALS"])
    if request.url.path.endswith("/flow_runs/") and len(refusals.read_text()) < 3:
        refusals.write_text(refusals.read_text() + "x")
        return httpx.Response(503, headers={"Retry-After": "0"})
    return send(transport, request)
httpx.HTTPTransport.handle_request = busy
"""
KILLS_THE_SERVER = """
import pathlib, psutil
from scipy.stats import ttest_ind
def test(control, treatment):
    if not (killed := pathlib.Path("killed")).exists():
        killed.touch()
        [server] = psutil.Process().children()
        server.kill()
    return ttest_ind(control.steady, treatment.steady).pvalue
"""
SLOW_TEST = """
import pathlib, time
def test(control, treatment):
    pathlib.Path("started").touch()
    time.sleep(600)
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Holds a profile of the user's own, under which Prefect would start no temporary server."""
    home = tmp_path_factory.mktemp("home")
    (home / "profiles.toml").write_text('active = "mine"\n[profiles.mine]\nPREFECT_LOGGING_COLORS = "false"\n')
    return home


@pytest.fixture
def environment(home, tmp_path):
    """A user's bare one: no switch for telemetry, and no CI flag that would turn it off."""
    (tmp_path / "sitecustomize.py").write_text(WATCHER)
    hosts = tmp_path / "hosts.log"
    kept = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    yield kept | {"PREFECT_HOME": str(home), "PYTHONPATH": str(tmp_path), "HOSTS_LOG": str(hosts)}
    assert set(hosts.read_text().split()) == {"127.0.0.1"}


def ask_prefect(home, sql):
    with closing(sqlite3.connect(home / "prefect.db")) as database:
        return database.execute(sql).fetchall()


def test_two_first_runs_at_once_end_cleanly_with_every_task_recorded(shop, home, environment):
    shop.edit(metrics={f"m{number}": shop.metric("steady") for number in range(28)})
    log = shop.folder / "other.log"
    with background([program("aavalid"), "run", "--as-of", FIRST], log, env=environment) as other:
        ran = finish([program("aavalid"), "run", "--as-of", BREAKS, "--json"], env=environment)
        assert (ran.returncode, other.wait(300)) == (1, 0), ran.stderr + log.read_text()
    assert len(json.loads(ran.stdout)["results"]) == 30
    assert ran.stderr == f"Report: {shop.site / 'index.html'}\n"
    assert not running_with(home)
    tasks = "select state_type, count(*) from task_run where name glob 'simulate m[0-9]*' group by 1"
    assert ask_prefect(home, tasks) == [("COMPLETED", 56)]
    assert ask_prefect(home, "select count(*) from events where event like 'aavalid.%'") == [(1,)]
    timed = "select count(*) from task_run where name glob 'simulate m[0-9]*' and start_time < end_time"
    assert ask_prefect(home, timed) == [(56,)]
    states = "select type, count(*) from task_run_state join task_run on task_run.id = task_run_id"
    states += " where task_run.name glob 'simulate m[0-9]*' group by 1 order by 1"
    assert ask_prefect(home, states) == [("COMPLETED", 56), ("PENDING", 56), ("RUNNING", 56)]
    assert ask_prefect(home, "select count(*) from log where task_run_id is null and message like 'Finished%'") == [
        (2,)
    ]


def test_a_run_starts_though_another_keeps_prefects_database_busy(shop, environment, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(WATCHER + BUSY_THREE_TIMES)
    (refusals := tmp_path / "refusals").touch()
    ran = finish([program("aavalid"), "run", "--as-of", BEFORE], env=environment | {"REFUSALS": str(refusals)})
    assert (ran.returncode, refusals.read_text()) == (0, "xxx"), ran.stderr


def test_a_server_that_keeps_refusing_is_named_without_a_traceback(shop, environment, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(WATCHER + BUSY_THREE_TIMES)
    (refusals := tmp_path / "refusals").touch()
    impatient = environment | {"REFUSALS": str(refusals), "PREFECT_CLIENT_MAX_RETRIES": "1"}
    ran = finish([program("aavalid"), "run", "--as-of", BEFORE], env=impatient)
    assert (ran.returncode, refusals.read_text()) == (2, "xx")
    assert "Error: Prefect's server refused a request with 503 Service Unavailable." in ran.stderr
    assert "Traceback" not in ran.stderr


def test_an_automation_in_the_database_hears_of_a_finding(shop, environment, tmp_path):
    home, port = tmp_path / "automated", free_port()
    environment["PREFECT_HOME"] = str(home)
    trigger = {"type": "event", "posture": "Reactive", "expect": ["aavalid.metric.*"]}
    automation = {"name": "ours", "trigger": trigger, "actions": [{"type": "do-nothing"}]}
    server = [sys.executable, "-m", "aavalid.flows.server.program", port]
    with background(server, tmp_path / "server.log", env=environment | NO_TELEMETRY, stdin=subprocess.PIPE):
        eventually(lambda: is_listening(port))
        httpx.post(f"http://127.0.0.1:{port}/api/automations/", json=automation, timeout=60).raise_for_status()
    assert finish([program("aavalid"), "run", "--as-of", BREAKS], env=environment).returncode == 1
    assert ask_prefect(home, "select count(*) from events where event = 'prefect.automation.triggered'") == [(1,)]


def test_a_mistake_is_reported_and_leaves_no_server(shop, home, environment, tmp_path):
    (tmp_path / "hosts.log").write_text("127.0.0.1")  # nothing need be reached for
    ran = finish([program("aavalid"), "run", "--metric", "stedy"], env=environment)
    assert (ran.returncode, "stedy" in ran.stderr, "Traceback" in ran.stderr) == (2, True, False)
    assert not running_with(home)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT], ids=lambda stop: stop.name)
def test_a_run_that_is_stopped_leaves_no_process(shop, home, environment, stop):
    (shop.folder / "slow.py").write_text(SLOW_TEST)
    shop.edit(metrics={"slow": shop.metric("steady", test="slow:test", simulations=100)})
    log = shop.folder / "run.log"
    # A shell's background job ignores SIGINT, and so would a child of these tests.
    as_in_a_terminal = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with background([program("aavalid"), "run", "--as-of", BEFORE], log, env=environment, **as_in_a_terminal) as run:
        eventually((shop.folder / "started").exists)
        assert len(running_with(home)) == 2
        run.send_signal(stop)
        assert run.wait(60) == -stop
    eventually(lambda: not running_with(home))
    assert "Traceback" not in log.read_text()
    assert not shop.history.exists()
    last_state = ask_prefect(home, "select state_type from flow_run order by created desc limit 1")
    assert last_state == [("RUNNING" if stop == signal.SIGKILL else "CRASHED",)]


def test_no_password_or_id_is_written_anywhere(shop, home, environment):
    environment |= {"PREFECT_LOGGING_LEVEL": "DEBUG", "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "DEBUG"}
    broken = {
        "repeated": f"{WINDOW} union all {WINDOW}",
        "miscast": "select person, cast(person as int) as steady from visits where day < :end",
        "textual": "select person, person as steady from visits where day < :end",
    }
    shop.edit(
        {name: shop.source(query) | {"retries": 0} for name, query in (broken | {"visits": WINDOW}).items()},
        {name: shop.metric("steady", name) for name in broken},
        warehouse="${WAREHOUSE_URL}",
        defaults={},
    )
    printed = ""
    for night, url, verdicts in [
        (BEFORE, f"postgresql://analyst:{PASSWORD}@127.0.0.1:{free_port()}/shop", ["error"] * 5),
        (BREAKS, "duckdb:///warehouse.duckdb", ["valid", "invalid", "error", "error", "error"]),
    ]:
        ran = finish([program("aavalid"), "run", "--as-of", night, "--json"], env=environment | {"WAREHOUSE_URL": url})
        assert [result["verdict"] for result in json.loads(ran.stdout)["results"]] == verdicts
        printed += ran.stdout + ran.stderr

    (shop.folder / "warehouse.duckdb").unlink()
    shop.ask_history(f"export database '{shop.folder / 'history-as-text'}'")
    assert ask_prefect(home, "select 1 from log where message like '%miscast%'")
    files = {path: path.read_bytes() for folder in (home, shop.folder) for path in folder.rglob("*") if path.is_file()}
    for secret in (PASSWORD, ID_PREFIX):
        assert secret not in printed
        assert not [path for path, content in files.items() if secret.encode() in content]


def test_a_profile_that_names_a_server_is_followed(shop, environment, running_server, tmp_path):
    def run_with_profile(url):
        profiles = tmp_path / "profiles.toml"
        profiles.write_text(f'active = "team"\n[profiles.team]\nPREFECT_API_URL = "{url}"\n')
        command = [program("aavalid"), "run", "--as-of", BEFORE]
        return finish(command, env=environment | {"PREFECT_PROFILES_PATH": str(profiles)})

    down = run_with_profile(f"http://127.0.0.1:{free_port()}/api")
    assert down.returncode == 2
    assert "can't be reached" in down.stderr
    assert "Traceback" not in down.stderr

    assert run_with_profile(running_server.url).returncode == 0
    assert running_server.last_run()["parameters"]["catalog"] == str(shop.catalog_path)


def test_serve_starts_a_server_keeps_the_schedule_and_takes_runs(shop, home, environment):
    shop.edit({"visits": shop.source(UNDATED)}, schedule="17 4 * * *")
    port, log = free_port(), shop.folder / "serve.log"
    server = Server(f"http://127.0.0.1:{port}/api")
    environment |= {"PREFECT_RUNNER_POLL_FREQUENCY": "1", "PREFECT_UI_STATIC_DIRECTORY": str(home / "ui")}
    with background([program("aavalid"), "serve", "--port", port], log, env=environment) as serve:
        eventually(lambda: "aavalid/on-demand" in log.read_text() or serve.poll())
        assert server.url in log.read_text()
        [own_server] = psutil.Process(serve.pid).children()
        assert {link.laddr.ip for link in own_server.net_connections() if link.status == "LISTEN"} == {"127.0.0.1"}

        trigger = [program("prefect"), "deployment", "run", "aavalid/on-demand", "--param", 'metrics=["steady"]']
        assert finish(trigger, env=os.environ | {"PREFECT_API_URL": server.url}).returncode == 0
        assert server.finished_run("on-demand")["state_name"] == "Completed"
        assert [metric for metric, _ in shop.stored()] == ["steady"]

        nights = eventually(lambda: server.read("flow_runs", deployments={"name": {"any_": ["nightly"]}}))
        assert all("T04:17:00" in night["expected_start_time"] for night in nights)

        serve.terminate()
        assert serve.wait(120) == 0
    assert not running_with(home)
    assert "Traceback" not in log.read_text()


def test_a_server_that_dies_midway_loses_no_result_and_holds_nothing_up(shop, home, environment):
    (shop.folder / "fatal.py").write_text(KILLS_THE_SERVER)
    shop.edit(metrics={"fatal": shop.metric("steady", test="fatal:test", simulations=100)})
    ran = finish([program("aavalid"), "run", "--as-of", BREAKS, "--json"], env=environment)
    assert time.time() - (shop.folder / "killed").stat().st_mtime < 55  # Prefect's retries of one request take longer
    assert (ran.returncode, len(json.loads(ran.stdout)["results"])) == (2, 3)
    assert "server stopped answering" in ran.stderr
    assert "Traceback" not in ran.stderr
    assert shop.stored() == shop.reported()
    assert shop.stored()["spiky", BREAKS] == "invalid"


def test_a_read_only_home_is_named_with_the_way_out(tmp_path):
    as_a_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    require([*as_a_user, "true"], "root needs setpriv to be bound by permissions")
    tmp_path.chmod(0o555)
    server = [sys.executable, "-m", "aavalid.flows.server.program", 0]
    ran = finish([*as_a_user, *server], env={"PATH": os.environ["PATH"], "HOME": str(tmp_path)}, input="")
    shown_by_the_command = ran.stderr.splitlines()[-1]
    assert f"{tmp_path / '.prefect'}, which can't be written to" in shown_by_the_command
    assert "Set PREFECT_HOME" in shown_by_the_command


def test_a_server_that_cant_start_gives_its_reason_whatever_prefect_prints(shop, environment, tmp_path):
    home, plugin = tmp_path / "newer", tmp_path / "broken-1.0.dist-info"
    home.mkdir()
    ask_prefect(home, "create table alembic_version as select 'of_a_later_release' as version_num")
    plugin.mkdir()
    (plugin / "METADATA").write_text("Name: broken\nVersion: 1.0\n")
    (plugin / "entry_points.txt").write_text("[prefect.collections]\nbroken = no_such_module\n")
    (tmp_path / "hosts.log").write_text("127.0.0.1")  # nothing need be reached for
    ran = finish([program("aavalid"), "run", "--as-of", BEFORE], env=environment | {"PREFECT_HOME": str(home)})
    assert (ran.returncode, "did not start" in ran.stderr, "of_a_later_release" in ran.stderr) == (2, True, True)
