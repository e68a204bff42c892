"""As much of ClickHouse's HTTP interface as its driver uses, in front of chDB. The one argument is the port."""

import os
import re
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

os.environ["TZ"] = "Asia/Tokyo"  # so that a session left in the server's zone gives wrong windows

import chdb

NOT_SETTINGS = {"query", "query_id", "session_id", "database", "wait_end_of_query", "client_protocol_version"}
FIRST, LOCK = chdb.connect("data"), threading.Lock()


@contextmanager
def session(settings):
    """On 25.8 all connections share one session, so each request takes its turn, and undoes its settings."""
    if not chdb.engine_version.startswith("25."):
        connection = chdb.connect("data")
        try:
            yield connection
        finally:
            connection.close()
        return
    settings.pop("readonly", None)  # which can't be undone
    with LOCK:
        try:
            yield FIRST
        finally:
            for name in settings:
                FIRST.query(f"SET {name} = DEFAULT")


def run(sql, parameters):
    settings = {name: value for name, value in parameters.items() if name not in NOT_SETTINGS}
    # chDB chooses each query's ID, so the driver's goes in a comment.
    sql = re.sub(r"^KILL QUERY WHERE query_id = '(.*)'", r"KILL QUERY WHERE position(query, concat('id ', '\1'))", sql)
    sql, *named = re.split(r"\s+FORMAT (\w+)\s*$", sql)
    with session(settings) as connection:
        for name, value in settings.items():
            connection.query(f"SET {name} = '{value}'")
        return connection.query(f"/* id {parameters.get('query_id')} */ {sql}", (named or ["TabSeparated"])[0]).bytes()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        parameters = dict(parse_qsl(urlsplit(self.path).query))
        sql = parameters.get("query", "") + self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        try:
            status, body = 200, run(sql, parameters)
        except Exception as error:
            status, body = 500, str(error).encode()
        self.send_response(status)
        if status != 200:
            self.send_header("X-ClickHouse-Exception-Code", re.search(r"\d+|$", body.decode())[0])
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
