import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import pytest
from requests.adapters import HTTPAdapter


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        payload = json.loads(body) if body.startswith("{") else dict(parse_qsl(body))
        is_down = self.path in self.server.down
        if not is_down:
            self.server.received.append({"path": self.path, **payload})
        time.sleep(self.server.delay)
        self.send_response(503 if is_down else 200)
        self.end_headers()
        self.wfile.write(f"no hook at {self.path}".encode() if is_down else b"ok")

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """A webhook on loopback. Every request goes to it, whichever service the URL names."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Webhook) as server:
        server.received, server.down, server.delay = [], set(), 0
        server.address = f"127.0.0.1:{server.server_port}"
        send = HTTPAdapter.send

        def send_here(adapter, request, **options):
            request.url = f"http://{server.address}{request.path_url}"
            return send(adapter, request, **{**options, "proxies": {}})

        monkeypatch.setattr(HTTPAdapter, "send", send_here)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
