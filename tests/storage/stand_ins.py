"""Stand-ins for Google Cloud Storage and Azure Blob Storage, on loopback."""

import base64
import hashlib
import hmac
import itertools
import os
import tempfile
import threading
import urllib.request
from contextlib import contextmanager
from email.utils import formatdate
from pathlib import Path
from urllib.parse import parse_qs, unquote
from xml.sax.saxutils import escape

from tests.flows.processes import background, eventually, free_port, is_listening
from tests.storage.proxy import Handler, serving

AZURE_ACCOUNT, AZURE_KEY = "accountoftests", base64.b64encode(b"s3cret-key-of-tests").decode()


class _GoogleXmlApi(Handler):
    """The part of Google's XML API that the client uses, with its generations and its conditions on them."""

    def serve(self, request):
        path, _, query = request.path.partition("?")
        bucket, _, key = unquote(path[1:]).partition("/")
        with self.server.lock:
            if (objects := self.server.buckets.get(bucket)) is None:
                self.answer(404, b"<Error><Code>NoSuchBucket</Code></Error>")
            elif not key:
                self._list(objects, parse_qs(query).get("prefix", [""])[0])
            elif request.method == "PUT":
                self._put(objects, key, request)
            elif key not in objects:
                self.answer(404, b"<Error><Code>NoSuchKey</Code></Error>")
            elif request.method == "DELETE":
                del objects[key]
                self.answer(204)
            else:
                self._get(*objects[key], request.headers["Range"])

    def _list(self, objects, prefix):
        entries = "".join(
            f"<Contents><Key>{escape(key)}</Key><Size>{len(body)}</Size>"
            "<LastModified>2026-01-01T00:00:00.000Z</LastModified></Contents>"
            for key, (body, _) in objects.items()
            if key.startswith(prefix) and "/" not in key.removeprefix(prefix)
        )
        self.answer(200, f"<ListBucketResult>{entries}</ListBucketResult>".encode())

    def _put(self, objects, key, request):
        generation = objects[key][1]["x-goog-generation"] if key in objects else "0"
        if request.headers.get("x-goog-if-generation-match", generation) != generation:
            self.answer(412, b"<Error><Code>PreconditionFailed</Code></Error>")
            return
        kept = ("content-type", "cache-control", "x-goog-meta-")
        body, headers = request.body, {n: value for n, value in request.headers.items() if n.lower().startswith(kept)}
        if source := request.headers["x-goog-copy-source"]:
            body, headers = objects[unquote(source).partition("/")[2]]
        version = {
            "etag": f'"{hashlib.md5(body).hexdigest()}"',
            "x-goog-generation": str(next(self.server.generations)),
        }
        objects[key] = body, headers | version | {"last-modified": formatdate(usegmt=True)}
        self.answer(200, headers=version)

    def _get(self, body, headers, wanted):
        if not wanted:
            self.answer(200, body, headers)
            return
        first, last = map(int, wanted.removeprefix("bytes=").split("-"))
        last = min(last, len(body) - 1)
        self.answer(206, body[first : last + 1], headers | {"content-range": f"bytes {first}-{last}/{len(body)}"})


@contextmanager
def running_gcs():
    with serving(_GoogleXmlApi) as server:
        server.buckets, server.lock, server.generations = {}, threading.Lock(), itertools.count(1)
        yield server


@contextmanager
def running_azurite(program):
    """Microsoft's own emulator. Gives its port."""
    port = free_port()
    options = ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"]
    with tempfile.TemporaryDirectory(prefix="aavalid-azurite-") as folder:
        settings = {"PATH": os.environ["PATH"], "AZURITE_ACCOUNTS": f"{AZURE_ACCOUNT}:{AZURE_KEY}"}
        command, log = [program, "--blobHost", "127.0.0.1", "--blobPort", port, *options], Path(folder, "log")
        with background(command, log, cwd=folder, env=settings) as process:
            eventually(lambda: process.poll() is not None or is_listening(port))
            assert process.poll() is None, log.read_text()
            yield port


def make_container(port, name):
    now, path = formatdate(usegmt=True), f"/{AZURE_ACCOUNT}/{name}"
    signed = "PUT" + "\n" * 12 + f"x-ms-date:{now}\nx-ms-version:2021-08-06\n/{AZURE_ACCOUNT}{path}\nrestype:container"
    signature = base64.b64encode(hmac.digest(base64.b64decode(AZURE_KEY), signed.encode(), "sha256")).decode()
    headers = {
        "x-ms-date": now,
        "x-ms-version": "2021-08-06",
        "Authorization": f"SharedKey {AZURE_ACCOUNT}:{signature}",
    }
    url = f"http://127.0.0.1:{port}{path}?restype=container"
    urllib.request.urlopen(urllib.request.Request(url, headers=headers, method="PUT"), timeout=30).close()
