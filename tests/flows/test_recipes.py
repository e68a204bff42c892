"""The recipes of `init --deploy`, run for real: each run in a fresh clone, with the history and the report in S3."""

import json
import os
import re
import sys
import sysconfig
import venv
from datetime import datetime
from pathlib import Path

import httpx
import pytest
from prefect import get_client
from prefect.states import Scheduled
from ruamel.yaml import YAML

from tests.flows.processes import background, eventually, finish, program
from tests.flows.shop import BEFORE, BREAKS, STILL
from tests.minio import minio_server, s3_bucket  # noqa: F401


def succeed(*command, **options):
    ran = finish(command, **options)
    assert ran.returncode == 0, ran.stdout + ran.stderr


def commit():
    succeed("git", "add", ".")
    succeed("git", "-c", "user.name=tests", "-c", "user.email=tests@shop.example", "commit", "-m", "Edit the catalog")


@pytest.fixture
def repository(shop, tmp_path, minio_server, s3_bucket, webhook):  # noqa: F811
    warehouse = (shop.folder / "warehouse.duckdb").rename(tmp_path / "warehouse.duckdb")
    shop.edit(
        warehouse=f"duckdb:///{warehouse}",
        history=f"s3://{s3_bucket}/history.duckdb",
        report_dir=f"s3://{s3_bucket}/site",
        report_url=minio_server.make_public(s3_bucket, "site"),
        alerts={"urls": [f"json://{webhook.address}/"]},
    )
    succeed("git", "init")
    succeed("git", "remote", "add", "origin", shop.folder.as_uri())
    return shop


def python_without_aavalid(folder):
    """It sees our dependencies, so pip has only aavalid itself to install."""
    venv.create(folder, with_pip=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert finish([folder / "bin/python", "-c", "import aavalid"]).returncode == 1
    return folder / "bin/python"


def test_a_worker_alerts_a_regression_once_with_a_link_that_answers(aavalid, server, repository, webhook, tmp_path):
    assert aavalid("init", "--deploy", "worker").code == 0
    recipe = repository.folder / "prefect.yaml"
    # Other tests have a pool and deployments of the usual names on this server.
    recipe.write_text(re.sub(r"(?m)^( +(?:- )?name: )", r"\1cloned-", recipe.read_text()))
    commit()
    python = python_without_aavalid(tmp_path / "container")
    worker = [python, "-m", "prefect", "worker", "start", "--pool", "cloned-aavalid", "--type", "process"]
    settings = {"PREFECT_WORKER_QUERY_SECONDS": "1", "NUMBA_CACHE_DIR": str(tmp_path / "numba")}
    with (
        background(worker, tmp_path / "worker.log", cwd=tmp_path, env=os.environ | settings),
        get_client(sync_client=True) as client,
    ):
        eventually(lambda: server.read("work_pools", work_pools={"name": {"any_": ["cloned-aavalid"]}}))
        succeed(program("prefect"), "--no-prompt", "deploy", "--all")
        nightly = client.read_deployment_by_name("aavalid/cloned-nightly")
        client.delete_deployment_schedule(nightly.id, nightly.schedules[0].id)

        for night, state, alerts in [(BEFORE, "Completed", 0), (BREAKS, "Regressed", 1), (STILL, "Completed", 1)]:
            due = Scheduled(scheduled_time=datetime.fromisoformat(f"{night}T03:00:00Z"))
            run = client.create_flow_run_from_deployment(nightly.id, state=due)
            ended = server.finished_run("cloned-nightly", id={"any_": [str(run.id)]})
            assert (ended["state_name"], len(webhook.received)) == (state, alerts), ended["state"]["message"]

    [link] = re.findall(r"http://\S+/spiky\.html", json.loads(webhook.received[0])["message"])
    page = httpx.get(link).raise_for_status()
    assert page.headers["content-type"].startswith("text/html")
    assert "spiky" in page.text
    results = httpx.get(f"{repository.catalog['report_url']}/results.json").json()["results"]
    assert {result["metric"]: result["change"] for result in results} == {"steady": "steady", "spiky": "still_broken"}
    assert not list(repository.folder.glob("history*"))


def test_the_gate_fails_only_a_pull_request_whose_own_metric_is_broken(aavalid, repository, tmp_path):
    repository.edit({"visits": repository.source("select * from visits where day = '2024-03-03'")})
    assert aavalid("init", "--deploy", "github").code == 0

    def job(name, clone):
        commit()
        succeed("git", "clone", repository.folder, tmp_path / clone)
        workflow = YAML(typ="safe").load(tmp_path / clone / f".github/workflows/aavalid-{name}.yaml")
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        script = workflow["jobs"][name]["steps"][-1]["run"]
        return finish(["bash", "-ec", script], cwd=tmp_path / clone, env=os.environ | {"PATH": path})

    assert job("nightly", "first-night").returncode == 1  # spiky is broken

    repository.edit(metrics={"sound": repository.metric("steady", cap="p99")})
    passed = job("gate", "sound-request")
    assert (passed.returncode, "sound" in passed.stdout, "spiky" in passed.stdout) == (0, True, False), passed.stderr

    repository.edit(metrics={"unsound": repository.metric("spiky")})
    assert job("gate", "unsound-request").returncode == 1
