"""The command in a process of its own, without the seconds that its imports take."""

import os
import pkgutil
import signal
import sys

from tests.flows.processes import preload, started

preload("aavalid.cli.app", "aavalid.flows.nightly", "apprise.plugins", __name__)


def start_aavalid(*arguments, killed_after=None):
    """With `killed_after`, it is sent SIGKILL as soon as that function first returns."""
    return started(_command, list(map(str, arguments)), dict(os.environ), os.getcwd(), killed_after)  # noqa: PTH109


def _command(arguments, environment, folder, killed_after):
    from prefect.context import refresh_global_settings_context

    from aavalid.cli.app import main

    os.environ.update(environment)
    os.chdir(folder)
    refresh_global_settings_context()
    if killed_after:
        path, name = killed_after.rsplit(".", 1)
        owner = pkgutil.resolve_name(path)
        function = getattr(owner, name)
        setattr(owner, name, lambda *args, **keys: (function(*args, **keys), os.kill(os.getpid(), signal.SIGKILL)))
    sys.argv = ["aavalid", *arguments]
    main()
