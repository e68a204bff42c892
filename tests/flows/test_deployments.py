"""prefect.yaml, with a real server and a process worker, in a folder that holds none of our code."""

import os
from datetime import datetime
from pathlib import Path

from prefect import get_client
from prefect.client.schemas.schedules import CronSchedule
from prefect.states import Scheduled

from tests.flows.processes import background, eventually, finish, program
from tests.flows.shop import BREAKS, UNDATED

PREFECT_YAML = Path(__file__).parents[2] / "prefect.yaml"


def prefect(*arguments):
    ran = finish([program("prefect"), "--no-prompt", *arguments])
    assert ran.returncode == 0, ran.stdout + ran.stderr


def test_the_nightly_fires_on_its_cron_and_on_demand_takes_names(server, shop, tmp_path):
    shop.edit({"any_day": shop.source(UNDATED)}, {"undated": shop.metric("steady", "any_day")})
    (shop.folder / "prefect.yaml").write_text(PREFECT_YAML.read_text())
    worker = [program("prefect"), "worker", "start", "--pool", "aavalid", "--type", "process"]
    settings = {"PREFECT_WORKER_QUERY_SECONDS": "1"}
    with (
        background(worker, tmp_path / "worker.log", cwd=tmp_path, env=os.environ | settings),
        get_client(sync_client=True) as client,
    ):
        eventually(lambda: server.read("work_pools"))
        prefect("deploy", "--all")
        nightly, on_demand = (client.read_deployment_by_name(f"aavalid/{name}") for name in ("nightly", "on-demand"))
        [schedule] = nightly.schedules
        assert schedule.schedule == CronSchedule(cron="0 3 * * *", timezone="UTC")
        assert not on_demand.schedules

        # Years late, and still for the night on which it was due.
        late = Scheduled(scheduled_time=datetime.fromisoformat(f"{BREAKS}T23:30:00Z"))
        client.create_flow_run_from_deployment(on_demand.id, parameters={"metrics": ["spiky", "undated"]}, state=late)
        assert server.finished_run("on-demand")["state_name"] == "NewAndBroken"
        assert shop.stored() == {("spiky", BREAKS): "invalid", ("undated", BREAKS): "valid"}

        # A test can't wait for 03:00. The sixth field is the second.
        often = CronSchedule(cron="* * * * * */5", timezone="UTC")
        client.update_deployment_schedule(nightly.id, schedule.id, schedule=often)
        night = server.finished_run("nightly")
        client.delete_deployment_schedule(nightly.id, schedule.id)

    # The dated source has no rows for today, so the run fails, but only after storing and rendering.
    assert (night["auto_scheduled"], night["state_type"]) == (True, "FAILED")
    due = datetime.fromisoformat(night["expected_start_time"]).date()
    assert shop.reported() == {("steady", due): "error", ("spiky", due): "error", ("undated", due): "valid"}
