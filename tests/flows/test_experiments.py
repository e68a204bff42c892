"""Real experiments in a nightly run: stored, shown, and alerted once."""

import json

import duckdb
import numpy as np
import pandas as pd

from tests.flows.shop import BEFORE, BREAKS, FIRST, ID_PREFIX, RECOVERS, STILL


def log_experiments(shop):
    """`lossy` loses half of one arm's exposures from its second day on."""
    rng, numbers = np.random.default_rng(0), np.arange(2_000)
    entries = pd.Timestamp(FIRST) + pd.to_timedelta(numbers % 2, "D")
    people = {"person": [f"{ID_PREFIX}{number}" for number in numbers], "entry_time": entries}
    sound, lossy = (
        pd.DataFrame(people | {"experiment": name, "arm": rng.choice(["control", "new"], 2_000)})
        for name in ("sound", "lossy")
    )
    lossy = lossy[~((lossy.arm == "new") & (numbers % 4 == 1))]
    with duckdb.connect(shop.folder / "warehouse.duckdb") as warehouse:
        warehouse.from_df(pd.concat([sound, lossy])).create("exposures")
    events = shop.catalog["sources"]["visits"] | {"grain": "event", "event_time": "day"}
    events["query"] = events["query"].replace("select person", "select day, person")
    shop.catalog["metrics"] = {"spend": shop.metric("steady", "events", aggregate="sum")}
    shop.catalog["sources"] = {"events": events}


def test_a_problem_is_stored_shown_and_alerted_once_to_its_owner(aavalid, shop, server, webhook):
    log_experiments(shop)
    shop.edit(
        exposures={"query": "select * from exposures where entry_time < :end", "id": "person"},
        experiments={"lossy": {"owner": "growth"}},
        alerts={"owners": {"growth": {"urls": [f"json://{webhook.address}"]}}},
    )
    runs, events = [], []
    for night in (BEFORE, BREAKS, STILL):
        runs.append(aavalid("run", "--as-of", night, "--json"))
        events += server.events(server.last_run())
    [event] = events
    assert (event["event"], event["resource"]["aavalid.owner"]) == ("aavalid.experiment.in-doubt", "growth")
    assert (event["payload"]["name"], event["payload"]["problems"][0]["kind"]) == ("lossy", "sample_ratio")
    assert [run.code for run in runs] == [0, 1, 0]
    found = {each["name"]: [p["kind"] for p in each["problems"]] for each in json.loads(runs[2].out)["experiments"]}
    # Later entrants have more days behind them, so losing some also makes the arms differ before their entry.
    assert found == {"lossy": ["sample_ratio", "unequal_before"], "sound": []}
    [alert] = webhook.received
    assert "lossy" in alert
    assert f"entered on {BEFORE}" in alert
    assert shop.ask_history("select count(*) from experiment_results where holds is not null") == [(6,)]
    assert 'href="experiments/lossy.html"' in (shop.site / "index.html").read_text()
    assert f"entered on {BEFORE}" in (shop.site / "experiments/lossy.html").read_text()
    assert not any(ID_PREFIX.encode() in path.read_bytes() for path in [shop.history, *shop.site.rglob("*.*")])

    shop.change_warehouse("drop table exposures")
    failed = aavalid("run", "--as-of", RECOVERS)
    assert (failed.code, "exposure table could not be read" in failed.err) == (2, True)
    assert f"entered on {BEFORE}" in (shop.site / "experiments/lossy.html").read_text()
    assert "exposure table could not be read" in webhook.received[-1]
