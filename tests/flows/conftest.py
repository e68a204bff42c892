"""One real Prefect server for all these tests. Most commands run in this process, which saves their start-up."""

import gc
import json
import os
import sys
import tempfile
import threading
import weakref
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from aavalid.flows.server.starting import NO_TELEMETRY
from aavalid.sources.source_data import SourceData
from tests.flows.prefect_api import Server
from tests.flows.processes import background, eventually, free_port, is_listening, program
from tests.flows.shop import Shop

# Before any test module imports Prefect, so that a developer's own server and profile are never touched.
_HOME = tempfile.TemporaryDirectory(prefix="aavalid-prefect-")
for _name in [name for name in os.environ if name.startswith("PREFECT_")]:
    del os.environ[_name]
os.environ.update(NO_TELEMETRY, PREFECT_HOME=_HOME.name)


def _send_backlog():
    """Prefect would send its last events and logs at exit, when the server is gone, and retry for minutes."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all(timeout=60)
    APILogWorker.drain_all(timeout=60)


@pytest.fixture(scope="session")
def running_server(tmp_path_factory):
    home, port = tmp_path_factory.mktemp("server"), free_port()
    settings = {
        "PREFECT_HOME": str(home),
        "PREFECT_SERVER_UI_ENABLED": "false",
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "2",
        "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "0.2",
    }
    command = [program("prefect"), "server", "start", "--host", "127.0.0.1", "--port", port]
    with background(command, home / "server.log", env=os.environ | settings):
        eventually(lambda: is_listening(port))
        yield Server(f"http://127.0.0.1:{port}/api")
        _send_backlog()


@pytest.fixture
def server(running_server):
    from prefect.context import refresh_global_settings_context

    before = os.environ.copy()
    os.environ["PREFECT_API_URL"] = running_server.url
    refresh_global_settings_context()
    yield running_server
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture
def shop(tmp_path, monkeypatch):
    shop = Shop(tmp_path / "shop")
    monkeypatch.chdir(shop.folder)
    return shop


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def results(self):
        assert self.out, self.err
        printed = json.loads(self.out)
        assert set(printed) <= {"results", "findings", "experiments"}
        return printed["results"]

    def by_metric(self, field):
        return {result["metric"]: result[field] for result in self.results}


@pytest.fixture
def aavalid(server, monkeypatch, capsys):
    from aavalid.cli.app import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["aavalid", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Ran(ended.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def source_data(monkeypatch):
    """Watches the sources' data in memory. The collector is off, so whatever Prefect's cycles hold stays."""
    watched = SimpleNamespace(alive=weakref.WeakSet(), alive_after_each=[])

    def make_and_watch(data, *fields, make=SourceData.__init__, **named):
        make(data, *fields, **named)
        watched.alive.add(data)
        watched.alive_after_each.append(len(watched.alive))

    monkeypatch.setattr(SourceData, "__init__", make_and_watch)
    thresholds = gc.get_threshold()
    gc.set_threshold(0)
    yield watched
    gc.set_threshold(*thresholds)


@pytest.fixture
def webhook():
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"])).decode()
            if listener.status == 200:
                listener.received.append(body)
            self.send_response(listener.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Receiver) as listener:
        listener.status, listener.received, listener.address = 200, [], f"127.0.0.1:{listener.server_port}"
        threading.Thread(target=listener.serve_forever, args=[0.05], daemon=True).start()
        yield listener
        listener.shutdown()
