"""A real PostgreSQL server on loopback. To use `postgres_url`, import `postgres_server` with it."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg
import pytest

from tests.flows.processes import free_port

PASSWORD = "s3cret-pw-of-tests"


@dataclass(frozen=True)
class Server:
    port: int

    @property
    def url(self):
        return f"postgresql://postgres:{PASSWORD}@127.0.0.1:{self.port}/postgres"


def find_programs():
    """The folder that holds initdb and pg_ctl, which Debian keeps off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = debian[-1] if debian else shutil.which("initdb")
    return Path(initdb).parent if initdb else None


@contextmanager
def running_server(programs):
    user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory(prefix="aavalid-postgres-") as folder:

        def run(program, *arguments):
            subprocess.run([programs / program, *arguments], user=user, cwd=folder, check=True, stdout=subprocess.PIPE)

        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
            shutil.chown(Path(folder, "password"), user)
        server = Server(free_port())
        run("initdb", "-D", "data", "-U", "postgres", "-A", "password", "--pwfile=password", "-E", "UTF8", "--no-sync")
        # The zone is far from UTC, so that a session left in the server's zone gives wrong windows.
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off", "timezone=Asia/Tokyo"]
        options = " ".join(f"-c {setting}" for setting in [f"port={server.port}", *settings])
        run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "--wait", "start")
        try:
            yield server
        finally:
            run("pg_ctl", "-D", "data", "-m", "immediate", "--wait", "stop")


@pytest.fixture(scope="session")
def postgres_server():
    programs = find_programs()
    if programs is None:
        refuse = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        refuse("PostgreSQL's server is not installed; on Debian, `apt-get install postgresql`")
    with running_server(programs) as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    """An emptied database. The URL holds a password, and suits both a catalog and `psycopg.connect`."""
    with psycopg.connect(postgres_server.url, autocommit=True) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return postgres_server.url
