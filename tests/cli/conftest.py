import shlex
import sys

import pytest
from typer.testing import CliRunner

from aavalid.cli.app import app


@pytest.fixture
def aavalid(tmp_path, monkeypatch):
    """Runs a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delenv("WAREHOUSE_URL", raising=False)
    return lambda line, stdin=None: CliRunner().invoke(app, shlex.split(line), input=stdin)
