"""A disk that is thrown away after each run, and one that lasts."""

import shutil
from contextlib import chdir

from prefect import get_client
from prefect.flow_engine import run_flow

from aavalid.flows.nightly import validate_metrics
from tests.flows.shop import BEFORE, BREAKS, STILL


def test_a_deployment_that_has_stored_and_finds_no_history_fails(server, shop, webhook, tmp_path):
    shop.edit(alerts={"urls": [f"json://{webhook.address}"]})
    with get_client(sync_client=True) as client:
        cloning = [{"prefect.deployments.steps.git_clone": {"repository": str(shop.folder)}}]
        deployment = client.create_deployment(client.create_flow(validate_metrics), "diskless", pull_steps=cloning)

        def night(**parameters):
            run = client.create_flow_run_from_deployment(deployment, parameters=parameters)
            with chdir(shutil.copytree(shop.folder, tmp_path / str(run.id))):
                state = run_flow(validate_metrics, run, parameters, return_type="state")
            server.task_runs({"id": str(run.id)})
            return state

        assert night(as_of=BEFORE, store=False).name == "Completed"
        assert night(as_of=BREAKS).name == "NewAndBroken"
        lost = night(as_of=STILL)
        assert lost.is_failed()
        assert "this deployment has stored nights before" in lost.message
        [alert] = webhook.received
        assert "file:" not in alert
        assert night(as_of=BEFORE, new_history=True).name == "Completed"


def test_on_a_disk_that_lasts_alerts_link_to_it_and_a_past_report_never_replaces_it(aavalid, shop, webhook):
    shop.edit(alerts={"urls": [f"json://{webhook.address}"]})
    aavalid("run", "--as-of", BEFORE)
    aavalid("run", "--as-of", BREAKS)
    assert f"{shop.site.as_uri()}/metrics/spiky.html" in webhook.received[0]
    current = shop.reported()
    for out in ("site", "./site/", shop.site):
        refused = aavalid("report", "--as-of", BEFORE, "--out", out)
        assert (refused.code, "holds the current report" in refused.err) == (2, True)
    assert aavalid("report", "--out", "https://example.com/site").code == 2
    assert shop.reported() == current
