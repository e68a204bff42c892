"""Starting, watching and ending the real programs that these tests need."""

import multiprocessing
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

FORKS = multiprocessing.get_context("forkserver")
_PRELOADED = []


def preload(*modules):
    """A process that is forked with these already imported starts in a fraction of the time."""
    _PRELOADED.extend(modules)
    FORKS.set_forkserver_preload(_PRELOADED)


def started(function, *arguments):
    process = FORKS.Process(target=function, args=arguments)
    process.start()
    return process


def exit_code(process):
    process.join(300)
    return process.exitcode


def program(name):
    return str(Path(sys.executable).with_name(name))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def eventually(condition, seconds=180):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return value


def finish(command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300, **options)


@contextmanager
def background(command, log, **options):
    with log.open("w") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        if process.poll() is None:
            for member in [*psutil.Process(process.pid).children(recursive=True), psutil.Process(process.pid)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
            process.wait()


def running_with(home):
    """The live processes whose Prefect home is this one."""
    return [
        process
        for process in psutil.process_iter(["environ"])
        if (process.info["environ"] or {}).get("PREFECT_HOME") == str(home)
    ]


def require(command, reason):
    """Skips where a tool is missing or not allowed, but never in CI."""
    with suppress(OSError):
        if finish(command).returncode == 0:
            return
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
