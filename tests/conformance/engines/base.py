"""What the suite needs of an engine, and what their stand-ins share."""

import json
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas as pd

from tests.flows.processes import background, eventually, free_port, is_listening
from tests.sources.warehouse.helpers import Warehouse

ROOT = Path(__file__).parents[3]
PASSWORD = "s3cret-pw-of-tests"
NO_MICROMAMBA = "no {} is on the PATH, and no micromamba for `make test-warehouses` to install it with"
TYPES = {
    "small": "SMALLINT",
    "integer": "BIGINT",
    "decimal": "DECIMAL(18, 2)",
    "single": "REAL",
    "double": "DOUBLE PRECISION",
    "boolean": "BOOLEAN",
    "text": "TEXT",
    "date": "DATE",
    "time": "TIMESTAMP",
    "zoned": "TIMESTAMPTZ",
}


class Engine(Warehouse):
    types = TYPES
    zone_suffix = "+00:00"
    has_nan = True
    duration = "ended - began"
    """SQL for an interval, or None where there is no such type."""
    slow_query = None
    """One that runs for hours, or None where the engine can't be asked to cancel."""

    def is_busy(self):
        """Whether `slow_query` is running."""
        raise NotImplementedError

    def load(self, name, columns, rows):
        """`columns` gives each name a key of TYPES."""
        declared = ", ".join(f"{column} {self.types[kind]}" for column, kind in columns.items())
        values = ", ".join(f"({', '.join(map(self.literal, row, columns.values()))})" for row in rows)
        self.create(name, declared, values)

    def create(self, name, declared, values):
        self.execute(f"CREATE TABLE {name} ({declared})", f"INSERT INTO {name} VALUES {values}")

    def literal(self, value, kind):
        if value is None:
            return "NULL"
        if kind in ("time", "zoned"):
            value = f"{pd.Timestamp(value)}{self.zone_suffix if kind == 'zoned' else ''}"
        return self.typed(str(value), kind)

    def typed(self, text, kind):
        return f"CAST('{text}' AS {self.types[kind]})"


@contextmanager
def server_script(name, folder, *packages):
    """Runs a script of servers/ in an environment of its own, and gives its port."""
    port, log = free_port(), folder / "server.log"
    command = [ROOT / ".tools/bin/uv", "run", "--no-config", "--no-project", "--isolated", "--python", sys.executable]
    command += [f"--with={package}" for package in packages]
    with background([*command, ROOT / "tests/conformance/servers" / name, port], log, cwd=folder) as process:
        await_port(port, process, log)
        yield port


def await_port(port, process, log):
    eventually(lambda: is_listening(port) or process.poll() is not None, 400)
    assert process.poll() is None, log.read_text()


@contextmanager
def http_server(answer):
    """Serves `answer(request, body)`, which gives a status and a reply, on loopback. All but bytes are sent as JSON."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            status, reply = answer(self, self.rfile.read(int(self.headers.get("Content-Length", 0))))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(reply if isinstance(reply, bytes) else json.dumps(reply).encode())

        do_GET = do_POST = do_DELETE = respond  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()
