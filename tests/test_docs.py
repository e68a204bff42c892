"""The manual's examples work, its links lead somewhere, and it names every key and option.

Each page gets an empty folder with a copy of examples/ and, where they are at hand, the public data sets.
- A block whose first line is a comment that names a file, such as `# aavalid.yaml`, is saved as that file.
- `console` blocks run in one shell. Output, where shown, must match, with `...` for anything.
- `pycon` blocks then run as one doctest.
- `yaml` blocks are loaded as catalogs. A fragment, or a metric's bare keys, is completed first.
"""

import doctest
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import jsonschema
import pytest
import typer
from ruamel.yaml import YAML

from aavalid.catalog.loading import load_catalog
from aavalid.catalog.schema import catalog_schema
from aavalid.catalog.variables import VARIABLE
from aavalid.cli.app import app
from aavalid.model.catalog import Metric
from docs.reference import current_texts

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
DATA_SETS = ("cookie_cats.csv", "online_retail.parquet")
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"(?:#|--) ([\w/-]+\.(?:yaml|sql|py))\n")
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def blocks(page, language=None):
    return [dedent(text) for _, marked, text in FENCE.findall(page.read_text()) if language in (None, marked)]


def prose(page):
    return FENCE.sub("", page.read_text())


def pages_with(*languages):
    chosen = [page for page in PAGES if any(blocks(page, language) for language in languages)]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: str(page.relative_to(ROOT)))


def save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def folder(page, tmp_path):
    folder = tmp_path / "work"
    shutil.copytree(ROOT / "examples", folder / "examples", ignore=shutil.ignore_patterns("*.duckdb*", "site"))
    for text in blocks(page):
        if named := FILE_NAME.match(text):
            save(folder / named[1], text)
    return folder


@pages_with("console", "pycon")
def test_examples_run(page, folder, tmp_path, request):
    shell, python = "".join(blocks(page, "console")), "\n".join(blocks(page, "pycon"))
    for name in DATA_SETS:
        if name in shell + python:
            shutil.copy(request.getfixturevalue("public_data") / name, folder)
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PREFECT_", "WAREHOUSE_"))}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment["PREFECT_HOME"] = str(tmp_path / "prefect")

    def run(*command):
        return subprocess.run(command, cwd=folder, env=environment, input="", capture_output=True, text=True)

    steps = re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", shell, re.MULTILINE)
    script = "".join(f"{command}\nprintf '\\0%s\\0' $?\n" for command, _ in steps)
    *pieces, _ = run("bash", "-c", f"exec 2>&1\n{script}").stdout.split("\0")
    for (command, shown), output, code in zip(steps, pieces[::2], pieces[1::2], strict=True):
        allowed = ["2"] if "Error:" in shown else ["0", "1"] if command.startswith("aavalid") else ["0"]
        assert code in allowed, f"{command}\n{output}"
        assert not shown.strip() or doctest.OutputChecker().check_output(shown, output, LOOSELY), f"{command}\n{output}"

    if python:
        save(tmp_path / "examples.txt", python)
        flags = ("-o", "ELLIPSIS", "-o", "NORMALIZE_WHITESPACE")
        process = run(sys.executable, "-m", "doctest", *flags, tmp_path / "examples.txt")
        assert process.returncode == 0, process.stdout + process.stderr


def completed(keys):
    """A whole catalog, with stand-ins for what a fragment leaves to the reader."""
    if set(keys) <= set(Metric.model_fields):
        keys = {"metrics": {"example": keys if "numerator" in keys else {"column": "example"} | keys}}
    sources, metrics = keys.setdefault("sources", {}), keys.setdefault("metrics", {})
    if not metrics:
        metrics["example"] = {"source": "stand_in", "column": "example"}
    for name, metric in metrics.items():
        merged = keys.get("defaults", {}) | metric
        source = metric.setdefault("source", merged.get("source", f"for_{name}"))
        grain = "event" if "aggregate" in merged or merged.get("per") == "event" else "id"
        times = {"event_time": "stand_in_time"} if "looks" in merged else {}
        sources.setdefault(source, {"query": "select 1", "id": "stand_in", "grain": grain} | times)
    return {"warehouse": "duckdb:///warehouse.duckdb"} | keys


@pages_with("yaml")
def test_catalogs_load(page, folder, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for text in blocks(page, "yaml"):
        for name, default in VARIABLE.findall(text):
            monkeypatch.setenv(name, default or "postgresql://stand-in/shop")
        for name in re.findall(r"\bsql: ([\w/.-]+)", text):
            if not (folder / name).exists():
                save(folder / name, "select 1")
        catalog = json.dumps(completed(YAML(typ="safe").load(text)), default=str)
        jsonschema.validate(json.loads(catalog), json.loads(catalog_schema()))
        save(folder / "completed.yaml", catalog)
        load_catalog(folder / "completed.yaml")


@pytest.mark.parametrize(
    "page", [*PAGES, *ROOT.glob("examples/*/README.md")], ids=lambda page: str(page.relative_to(ROOT))
)
def test_relative_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?![a-z]+:)([^)\s]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_generated_tables_are_current():
    stale = [path.name for path, text in current_texts().items() if path.read_text() != text]
    assert stale == [], "run `make docs`"


def test_the_catalog_page_names_every_key():
    schema = json.loads(catalog_schema())
    keys = {key for section in [schema, *schema["$defs"].values()] for key in section.get("properties", ())}
    text = prose(ROOT / "docs/catalog.md")
    assert {key for key in keys if not re.search(rf"`(\w+\.)?{key}`", text)} == set()


def test_the_command_line_page_names_every_command_and_option():
    shared, *sections = re.split(r"^## aavalid ", prose(ROOT / "docs/command-line.md"), flags=re.MULTILINE)
    by_command = {section.split()[0]: shared + section for section in sections}
    commands = typer.main.get_command(app).commands
    assert set(by_command) == set(commands)
    for name, command in commands.items():
        flags = [option.opts[0] for option in command.params if option.opts[0].startswith("--")]
        assert [flag for flag in flags if not re.search(rf"`{flag}[` ]", by_command[name])] == [], name
