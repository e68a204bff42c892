"""From a warehouse's exposure table to experiments' results."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from growthbook.core import gbhash
from scipy import stats
from typer.testing import CliRunner

from aavalid.cli.app import app
from aavalid.commands.experiments.checking import check_experiments
from aavalid.commands.experiments.listing import lint_exposures
from aavalid.errors import SettingsError
from aavalid.model.experiment_results import ExperimentResult
from aavalid.sources.warehouse import queries
from tests.commands.experiments.shop import EXPOSURES, USERS, day
from tests.oracle import welch


def kinds(experiment):
    assert experiment.error is None
    return [problem.kind for problem in experiment.problems]


def test_each_experiment_is_judged_on_its_own_ids_and_days_from_one_read_of_the_source(shop, monkeypatch):
    first, second = shop.expose("first"), shop.expose("second", 4, 20, share=0.2)
    again = first.assign(entry_time=first.entry_time + pd.Timedelta("36h"))
    shop.logs.append(again)
    sent, read = [], queries.read
    monkeypatch.setattr(queries, "read", lambda *args, **keys: sent.append(args[2]) or read(*args, **keys))
    found = shop.check(14, finished=True, experiments={"first": {"end": day(9)}, "second": {"split": "80/20"}})
    assert sum("FROM orders" in sql and "LIMIT 0" not in sql for sql in sent) == 1
    for name, log, end in [("first", first, 9), ("second", second, 14)]:
        experiment, arms = found[name], shop.revenue(log, end)
        assert (kinds(experiment), experiment.end, experiment.running) == ([], day(end), name == "second")
        assert experiment.arms == {arm: len(values) for arm, values in arms.items()}
        observed = experiment.results[0].observed
        expected = arms["control"].mean(), arms["new"].mean(), welch(arms["control"], arms["new"])
        assert (observed.control_level, observed.treatment_level, observed.p_value) == pytest.approx(expected)
        assert ExperimentResult.from_dict(json.loads(json.dumps(experiment.to_dict()))) == experiment


def test_an_experiment_runs_until_its_end_or_until_a_week_has_no_exposure(shop):
    for name in ("ended", "quiet"):
        shop.expose(name)
    keys = {"experiments": {"ended": {"end": day(12)}}, "exposures": EXPOSURES | {"metrics": ["orders"]}}
    running = {as_of: list(shop.check(as_of, **keys)) for as_of in (0, 12, 13, 16, 17)}
    assert running == {0: [], 12: ["ended", "quiet"], 13: ["quiet"], 16: ["quiet"], 17: []}
    assert list(shop.check(25, **keys | {"experiments": {"ended": {"end": day(28)}}})) == ["ended"]
    assert shop.check(30, ["quiet"], **keys)["quiet"].end == day(16)
    with pytest.raises(SettingsError, match="did you mean quiet"):
        shop.check(30, ["quite"], **keys)


def test_the_catalog_says_what_the_table_cannot(shop):
    log = shop.expose("colours", arms=shop.rng.choice([7, 3, 5], USERS, p=[0.5, 0.3, 0.2]))
    assert "name one with the experiment's `control`" in shop.check()["colours"].error
    settings = {
        "arms": {7: "Grey", 3: "Red", 5: "Blue"},
        "split": "50/30/20",
        "start": day(2),
        "metrics": ["revenue"],
        "analysis": {"inference": "bayesian"},
        "owner": "design",
    }
    found = shop.check(experiments={"colours": settings})["colours"]
    sizes = log[log.entry_time >= pd.Timestamp(day(2))].arm.value_counts()
    assert list(found.arms.items()) == [("Grey", sizes[7]), ("Red", sizes[3]), ("Blue", sizes[5])]
    assert (kinds(found), found.owner, found.start) == ([], "design", day(2))
    assert [(r.observed.treatment, r.observed.chance_to_win > 0) for r in found.results] == [
        ("Red", True),
        ("Blue", True),
    ]


def test_faults_of_the_log_are_named(shop):
    lossy, twice, busy, towns = (shop.expose(name) for name in ("lossy", "twice", "busy", "towns"))
    shop.logs[0] = lossy.drop(lossy.index[(lossy.arm == "new") & (lossy.platform == "ios")][::2])
    shop.logs.append(twice[twice.arm == "new"][:40].assign(arm="control"))
    orders = shop.orders.groupby("user_id").size().reindex(range(USERS), fill_value=0)
    busy["arm"] = np.where(orders + shop.rng.normal(0, 20, USERS) > orders.mean(), "new", "control")
    towns["town"] = [f"town {user // 50}" for user in range(USERS)]
    towns["arm"] = shop.rng.choice(["control", "new"], USERS // 50).repeat(50)
    found = shop.check(exposures=EXPOSURES | {"segments": ["platform"]})
    assert {name: kinds(each) for name, each in found.items()} == {
        "busy": ["unequal_before"],
        "lossy": ["sample_ratio"],
        "towns": ["clustered"],
        "twice": ["several_arms"],
    }
    assert "platform ios" in found["lossy"].problems[0].sentence
    assert "in the 14 days before" in found["busy"].problems[0].sentence
    assert sum(found["twice"].arms.values()) == USERS - 40
    assert "town 1" not in json.dumps(found["towns"].to_dict()), "a group's name may be an ID"


def test_events_that_lose_their_value_in_one_arm_are_named(shop):
    is_new = (shop.expose("x").arm == "new").to_numpy()[shop.orders.user_id]
    is_lost = is_new & (shop.orders.ordered >= pd.Timestamp(day(0))) & (shop.rng.random(len(is_new)) < 0.2)
    shop.orders.loc[is_lost, "amount"] = None
    found = shop.check(metrics={"revenue": {"column": "amount", "per": "event", "nulls": "drop"}})
    assert kinds(found["x"]) == ["missing_values"]


@pytest.mark.parametrize("version", [1, 2])
def test_growthbooks_first_hash_ties_experiments_together_and_its_second_does_not(shop, version):
    names = [f"test-{name}" for name in ("banner", "search", "price", "login", "cart", "menu")]
    arms = {name: [int(gbhash(name, f"user{n}", version) < 0.5) for n in range(USERS)] for name in names}
    for name in names:
        shop.expose(name, arms=arms[name])
    found = shop.check(exposures=EXPOSURES | {"metrics": ["orders"]})
    for name in names:
        least = min(stats.pearsonr(arms[name], arms[other]).pvalue for other in names if other != name)
        assert not 1e-7 < least < 1e-4, "too near the level to say what is right"
        assert ("shared_assignment" in kinds(found[name])) == (least < 1e-7)
    assert any(map(kinds, found.values())) == (version == 1)


def test_an_experiment_that_reuses_a_finished_ones_arms_is_told_so_when_checked_alone(shop):
    shop.expose("later", 20, 30, arms=shop.expose("earlier").arm)
    (problem,) = shop.check(30, ["later"])["later"].problems
    assert "follow those of earlier" in problem.sentence
    assert kinds(shop.check(30, ["earlier"])["earlier"]) == []


def test_what_is_too_early_is_no_error_and_what_is_wrong_fails_alone(shop):
    shop.expose("sound")
    shop.expose("anonymous").loc[:2, "arm"] = None
    totals = {"query": "SELECT user_id, 1 AS x FROM orders", "id": "user_id"}
    metrics = {
        "first_week": {"aggregate": "any", "window": "7d"},
        "typo": {"column": "amuont", "aggregate": "sum"},
        "total": {"source": "totals", "column": "x"},
    }
    keys = {"metrics": metrics, "sources": {"totals": totals}}
    found = shop.check(3, **keys, experiments={"sound": {"metrics": ["orders", *metrics]}})
    assert "NULL in" in (shop.check(**keys)["anonymous"].error or "")
    orders, early, typo, total = found["sound"].results
    assert (early.verdict, typo.verdict, total.verdict) == ("untestable", "error", "error")
    assert "too early" in early.reason
    assert "did you mean 'amount'" in typo.reason
    assert "grain: event" in total.reason
    assert orders.observed.adjusted_p_value


def test_a_flag_with_one_arm_is_only_noted_unless_the_catalog_lists_it(shop):
    shop.expose("flag", share=1)
    checked = check_experiments(shop.catalog(), day(10))
    assert (checked.experiments, checked.notes) == ([], ["Only one arm, so not checked: flag."])
    assert "holds only 'new'" in shop.check(experiments={"flag": {"owner": "web"}})["flag"].error


def test_one_exposure_just_before_midnight_is_no_error(shop):
    log = shop.expose("x", 1, 10)
    log.loc[0, "entry_time"] = pd.Timestamp(day(1)) - pd.Timedelta("1min")
    found = shop.check(1, experiments={"x": {"owner": "web"}})["x"]
    assert (found.error, found.results, found.owner) == (None, (), "web")


def test_a_failed_exposure_table_fails_only_the_experiments_that_are_still_running(shop):
    shop.expose("ended")
    shop.expose("going")
    stored = list(shop.check(experiments={"ended": {"end": day(10)}}).values())
    failed = check_experiments(shop.catalog(exposures=EXPOSURES | {"query": "SELECT * FROM gone"}), day(11))
    assert [(each.name, each.error) for each in failed.with_unread(stored, day(11))] == [("going", failed.errors[0])]
    assert failed.with_unread(stored, day(30)) == []


def test_an_exposure_table_that_cannot_be_read_is_one_error_which_lint_finds(shop):
    shop.expose("x")
    catalog = shop.catalog(exposures=EXPOSURES | {"query": "SELECT * EXCLUDE (arm) FROM exposures"})
    checked = check_experiments(catalog, day(10))
    assert (checked.experiments, checked.errors) == ([], lint_exposures(catalog, day(10)))
    assert "no column 'arm'" in checked.errors[0]
    assert lint_exposures(shop.catalog(), day(10)) == []


def test_the_command_exits_1_for_a_problem_and_stores_nothing(shop, monkeypatch):
    shop.expose("sound")
    shop.expose("uneven", share=0.4)
    shop.catalog()
    monkeypatch.chdir(shop.folder)

    def aavalid(line):
        return CliRunner().invoke(app, ["experiments", "--as-of", str(day(10)), *shlex.split(line)])

    every, one = aavalid("--report page.html"), aavalid("sound --json")
    assert (every.exit_code, one.exit_code) == (1, 0)
    assert "Problem: Of the IDs, there are" in every.stdout
    (experiment,) = json.loads(one.stdout)["experiments"]
    assert (experiment["problems"], [each["metric"] for each in experiment["results"]]) == ([], ["revenue", "orders"])
    assert {path.name for path in shop.folder.iterdir()} == {"aavalid.yaml", "shop.duckdb", "page.html"}
