"""The Prefect server that a command starts for itself where none is configured.

It prints the API's address once it is ready, or an empty line if there is a configured server to use. It stops when its
standard input closes, which happens however the command ends, `kill -9` included.
"""

import os
import socket
import sys
import tempfile
import threading
from contextlib import suppress

import uvicorn
from filelock import FileLock

from aavalid.flows.server.imports import garbage_collection_paused

# The command reads this program's output, and Prefect prints there too, such as when a plug-in fails to load.
sys.stdout = sys.stderr

with garbage_collection_paused():
    from prefect.settings import get_current_settings


class _Server(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        settings = get_current_settings()
        with FileLock(settings.home / "aavalid-start.lock"):  # two first runs must not both create the database
            await super().startup(sockets)
        if self.started:
            port = self.servers[0].sockets[0].getsockname()[1]
            threading.Thread(target=self._stop_with_parent, daemon=True).start()
            _tell_parent(f"http://127.0.0.1:{port}{settings.server.api.base_path or '/api'}")

    def _stop_with_parent(self) -> None:
        sys.stdin.read()
        self.should_exit = True


def _tell_parent(line: str) -> None:
    with suppress(BrokenPipeError):
        print(line, file=sys.__stdout__, flush=True)


def main(port: int, schedules: bool) -> None:
    settings = get_current_settings()
    if settings.api.url:
        _tell_parent("")
        return
    try:
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=settings.home).close()
    except OSError as error:
        sys.exit(
            f"It keeps its database in {settings.home}, which can't be written to: {error.strerror}. "
            "Set PREFECT_HOME to a folder that can, or PREFECT_API_URL to a server that is running."
        )
    with garbage_collection_paused():
        from prefect.server.api.server import create_app

        app = create_app(ephemeral=not schedules)
    config = uvicorn.Config(app, host="127.0.0.1", port=port, log_level="error", timeout_graceful_shutdown=5)
    _Server(config).run()


if __name__ == "__main__":
    main(port=int(sys.argv[1]), schedules="--schedules" in sys.argv)
    os._exit(0)  # everything is closed, and unloading Prefect's modules would keep the command waiting
