"""Stands between aavalid and a store on loopback: it counts what passes, and breaks what a test tells it to."""

import http.client
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

DROP = "the connection breaks before the store sees the request"
LOSE_ANSWER = "the store acts on the request, and the connection breaks before it answers"


@dataclass
class Request:
    method: str
    path: str
    headers: http.client.HTTPMessage
    body: bytes
    answer_bytes: int = 0

    @property
    def name(self):
        return unquote(self.path.partition("?")[0]).rpartition("/")[2]

    @property
    def writes(self):
        return self.method not in ("GET", "HEAD")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __getattr__(self, name):
        if name.startswith("do_"):
            return lambda: self.serve(
                Request(
                    self.command, self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0))
                )
            )
        raise AttributeError(name)

    def answer(self, status, body=b"", headers=()):
        self.send_response_only(status)
        headers = {name.lower(): value for name, value in dict(headers).items()}
        headers.pop("transfer-encoding", None)
        if self.command != "HEAD" or "content-length" not in headers:
            headers["content-length"] = len(body)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):
        """Clients hang up on a fault."""


@contextmanager
def serving(handler):
    with Server(("127.0.0.1", 0), handler) as server:
        server.endpoint = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Relay(Handler):
    def serve(self, request):
        self.server.requests.append(request)
        fault = self.server.rule(request)
        time.sleep(self.server.delay_seconds)
        if isinstance(fault, int):  # Real stores quote the request in their errors, with its key and signature.
            body = f"<Error><Code>Injected</Code><Message>{request.path} {request.headers}</Message></Error>"
            self.answer(fault, body.encode(), {"ETag": '"made-up"'})
            return
        if fault != DROP:
            with closing(http.client.HTTPConnection("127.0.0.1", self.server.store_port)) as store:
                store.request(request.method, request.path, request.body, dict(request.headers))
                answer = store.getresponse()
                body = answer.read()
        if fault:
            self.close_connection = True
            return
        request.answer_bytes = len(body)
        self.answer(answer.status, body, answer.getheaders())


@contextmanager
def proxy_to(store_port):
    """Set its `rule` to a function of a request, which may alter it, and gives None, a fault above, or a status."""
    with serving(_Relay) as proxy:
        proxy.store_port, proxy.requests, proxy.rule, proxy.delay_seconds = store_port, [], lambda request: None, 0
        yield proxy
