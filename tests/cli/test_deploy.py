"""The recipes that `init --deploy` writes. tests/flows/test_recipes.py runs them."""

import json
import subprocess
from importlib.metadata import metadata
from pathlib import Path
from types import SimpleNamespace

import duckdb
import pytest
from ruamel.yaml import YAML

from aavalid.catalog.loading import load_catalog
from aavalid.commands.init import deploy
from tests.minio import find_program

INIT = "init --warehouse duckdb:///shop.duckdb"


@pytest.fixture(autouse=True)
def repository(aavalid):
    with duckdb.connect("shop.duckdb") as connection:
        connection.execute("create table people as select i as user_id, i % 7 as spend from range(50) t(i)")
    subprocess.run("git init -q && git remote add origin https://me:t0ken@git.example/shop.git", shell=True, check=True)


def read(path):
    return YAML(typ="safe").load(Path(path))


def last_step(job):
    return read(f".github/workflows/aavalid-{job}.yaml")["jobs"][job]["steps"][-1]


def test_a_workers_paths_start_at_the_repositorys_root_and_its_address_has_no_token(aavalid):
    assert aavalid(f"{INIT} 'our metrics' --deploy worker --bucket gs://shop/aa/").exit_code == 0
    recipe = read("our metrics/prefect.yaml")
    clone, install = (next(iter(step.values())) for step in recipe["pull"])
    assert clone["repository"] == "https://git.example/shop.git"
    assert Path(install["requirements_file"]).read_text().startswith("aavalid @ file://")
    assert [each["parameters"]["catalog"] for each in recipe["deployments"]] == ["our metrics/aavalid.yaml"] * 2
    catalog = load_catalog(Path("our metrics/aavalid.yaml"))
    assert (str(catalog.history), str(catalog.report_dir)) == ("gs://shop/aa/history.duckdb", "gs://shop/aa/site")


def test_with_no_bucket_named_the_catalog_still_cant_keep_its_history_on_a_disk(aavalid, monkeypatch):
    monkeypatch.delenv("AAVALID_BUCKET", raising=False)
    assert "export AAVALID_BUCKET=" in aavalid(f"{INIT} --deploy github").stdout
    assert "AAVALID_BUCKET is not set" in aavalid("lint").stderr
    assert "AAVALID_BUCKET" in last_step("gate")["env"]


@pytest.mark.parametrize("scheme", ["s3", "gs", "az"])
def test_the_workflows_pass_actionlint(aavalid, scheme):
    actionlint = find_program("actionlint", "install conda-forge's actionlint")
    outcome = aavalid(f'{INIT} "it\'s: ours" --deploy github --bucket {scheme}://shop/aa')
    assert "AAVALID_READ_ROLE, AAVALID_WRITE_ROLE" in outcome.stdout
    assert len(list(Path(".github/workflows").iterdir())) == 2
    linted = subprocess.run([actionlint], capture_output=True, text=True)
    assert linted.returncode == 0, linted.stdout + linted.stderr


def test_a_catalog_that_exists_gets_only_the_recipe_once_it_uses_a_bucket(aavalid, monkeypatch):
    aavalid(INIT)
    refused = aavalid("init --deploy github")
    assert (refused.exit_code, "copy-history" in refused.stderr, Path(".github").exists()) == (2, True, False)

    catalog = Path("aavalid.yaml")
    keys = 'history: s3://b/h.duckdb\nreport_dir: ${SITE}\nalerts: {urls: ["${SLACK_URL:-}"]}  # not ${THIS}\n'
    catalog.write_text(text := catalog.read_text() + keys)
    monkeypatch.setenv("SITE", "s3://b/site")
    assert "add the Actions secrets SITE, SLACK_URL." in aavalid("init --deploy github").stdout
    assert catalog.read_text() == text
    assert set(last_step("nightly")["env"]) == {"DO_NOT_TRACK", "SITE", "SLACK_URL"}
    assert set(last_step("gate")["env"]) == {"DO_NOT_TRACK", "SITE"}
    assert "prefect.yaml already exists" in aavalid("init --deploy worker").stderr


@pytest.mark.parametrize("bucket", ["shop/aa", "ftp://shop/aa", "s3://key:s3cret@shop/aa"])
def test_a_bucket_that_cant_be_written_to_is_refused_before_any_file(aavalid, bucket):
    outcome = aavalid(f"{INIT} --deploy worker --bucket {bucket}")
    assert (outcome.exit_code, "--bucket" in outcome.stderr, "s3cret" in outcome.stderr) == (2, True, False)
    assert not Path("aavalid.yaml").exists()


def test_runs_install_the_commit_that_is_installed_here_with_its_driver(aavalid, monkeypatch):
    origin = {"url": "https://git.example/aavalid.git", "vcs_info": {"vcs": "git", "commit_id": "abc123"}}
    installed = SimpleNamespace(metadata=metadata("aavalid"), read_text=lambda _: json.dumps(origin))
    monkeypatch.setattr(deploy, "distributions", lambda name: [installed])
    keys = {"warehouse": "postgresql://127.0.0.1/shop", "history": "s3://b/h.duckdb", "report_dir": "s3://b/site"}
    keys |= {"sources": {"s": {"query": "select 1", "id": "id"}}, "metrics": {"m": {"source": "s", "column": "x"}}}
    Path("aavalid.yaml").write_text(json.dumps(keys))
    assert "path on this machine" not in aavalid("init --deploy worker").stdout
    wanted = "aavalid[postgres] @ git+https://git.example/aavalid.git@abc123\n"
    assert Path("aavalid-requirements.txt").read_text() == wanted
