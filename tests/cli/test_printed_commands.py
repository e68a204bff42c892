"""Each command that a page or the terminal prints is run, and must do what stands beside it.

The page's `aavalid run` needs Prefect, so tests/flows/test_page_command.py runs that one.
"""

import html
import json
import re
import shutil
from datetime import date
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

from aavalid.catalog.loading import load_catalog
from aavalid.commands.backtest import check_versions
from aavalid.commands.catalog_edits import is_same_metric
from aavalid.history.catalog_reference import published_reference
from aavalid.history.store import History
from aavalid.messages.page_names import page_path
from aavalid.messages.remedy_settings import defaults_fix_command
from aavalid.model.findings import findings
from aavalid.reports.site import render_history

TONIGHT, ODD = date(2024, 1, 8), "-it's odd"
CATALOG = """\
warehouse: duckdb:///shop.duckdb
defaults: {source: orders, aggregate: sum, simulations: 2000, cap: 9000000}
sources:
  orders:
    query: SELECT * FROM orders WHERE happened >= :start AND happened < :end
    id: user_id
    grain: event
    event_time: happened
    window_days: 7
metrics:
  "-it's odd": {column: whale}
  watched: {column: amount, looks: daily}
  both: {column: whale, looks: daily}
"""


def orders():
    rng, size = np.random.default_rng(0), 2_000
    frame = pd.DataFrame({"user_id": range(size), "amount": rng.gamma(9, 10, size)})
    frame["happened"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(frame.user_id % 7, "D")
    return frame.assign(whale=frame.amount.where(frame.user_id != 7, 1e6))


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A throw-away clone in which a night ran. Another catalog, of the same name, is at its root."""
    root = tmp_path_factory.mktemp("throwaway")
    (root / ".git").mkdir()
    (root / "the team").mkdir()
    with duckdb.connect(root / "the team/shop.duckdb") as warehouse:
        warehouse.from_df(orders()).create("orders")
    (root / "the team/aavalid.yaml").write_text(CATALOG)
    (root / "aavalid.yaml").write_text(CATALOG.replace("window_days: 7", "window_days: 8") + "  more: {column: amount}")
    catalog = load_catalog(root / "the team/aavalid.yaml")
    (results,) = check_versions(catalog, [catalog.metrics], TONIGHT, lambda: None)
    History(catalog).store(results)
    render_history(catalog, History(catalog))
    return root


@pytest.fixture
def mine(aavalid, clone):
    """The reader's own clone, which is the current folder."""
    shutil.copytree(clone, Path.cwd(), dirs_exist_ok=True)
    return Path("the team/aavalid.yaml")


def snippets(page):
    return [html.unescape(text) for text in re.findall(r'<pre class="paste"[^>]*>(.*?)</pre>', page.read_text(), re.S)]


def run(aavalid, command):
    return aavalid(command.removeprefix("aavalid "))


def assert_it_writes(aavalid, path, entry, command):
    """Just those keys, of just that metric, in just that catalog."""
    before, other = load_catalog(path), Path("aavalid.yaml").read_text()
    [(name, keys)] = YAML(typ="safe").load(entry).items()
    outcome = run(aavalid, command)
    assert outcome.exit_code == 0, outcome.output
    expected = before.metrics | {name: before.metrics[name].changed(keys)}
    assert all(is_same_metric(metric, expected[each]) for each, metric in load_catalog(path).metrics.items())
    assert (path.read_text() != CATALOG, Path("aavalid.yaml").read_text()) == (True, other)
    path.write_text(CATALOG)


@pytest.mark.parametrize("name", [ODD, "both"])
def test_a_metrics_page(aavalid, mine, name):
    *remedies, _, explain = snippets(Path("the team/site") / page_path(name))
    assert len(remedies) >= 4
    for entry, command in zip(remedies[::2], remedies[1::2], strict=True):
        assert_it_writes(aavalid, mine, entry, command)
    if name == ODD:
        printed = run(aavalid, explain).stdout
        assert "1,000,000" in printed
        entry, command = re.search(r'\n +("-it\'s odd":\n.*?)\n +(aavalid fix .*?)\n', printed, re.S).groups()
        assert_it_writes(aavalid, mine, entry, command)


def test_the_index_fixes_the_shared_settings(aavalid, mine):
    catalog = load_catalog(mine)
    [finding] = findings(series.judged for series in History(catalog).snapshot().series)
    [command] = snippets(Path("the team/site/index.html"))
    assert command == defaults_fix_command(finding.settings, TONIGHT, published_reference(catalog))
    assert run(aavalid, command).exit_code == 0
    after = load_catalog(mine)
    (results,) = check_versions(after, [{"watched": after.metrics["watched"]}], TONIGHT, lambda: None)
    assert (finding.metrics, results[0].verdict) == (("watched",), "valid")
    assert is_same_metric(after.metrics[ODD], catalog.metrics[ODD])

    render_history(after, History(after))
    assert snippets(Path("the team/site/index.html")) == []
    assert "The catalog has this change now" in Path("the team/site/index.html").read_text()
    assert not [text for text in snippets(Path("the team/site/metrics/both.html")) if "aavalid fix" in text]


def test_no_page_holds_a_path_of_the_clone(clone):
    assert not [page for page in (clone / "the team/site").rglob("*.*") if clone.name in page.read_text()]


def test_a_command_that_is_run_beside_another_catalog_of_that_name_writes_nothing(aavalid, mine, monkeypatch):
    commands = [
        snippets(Path("the team/site") / page)[place] for page, place in [("index.html", 0), (page_path(ODD), 1)]
    ]
    mine.write_text(other := Path("aavalid.yaml").read_text())
    for command in commands:
        outcome = run(aavalid, command)
        assert (outcome.exit_code, "another catalog" in outcome.stderr, mine.read_text()) == (2, True, other)


def test_a_plans_page_has_its_own_command_and_no_fix(aavalid, mine):
    options = "--days 3 --split 60/40 --where 'amount > 1 -- hunter2' --metric both --as-of 2024-01-08"
    first = aavalid(f"plan {options} --catalog '{mine.resolve()}' --report plan.html --json")
    *entries, command = snippets(Path("plan.html"))
    assert [entry.partition("\n")[0] for entry in entries] == ["both:"] * len(entries) != []
    assert not re.search(f"hunter2|aavalid fix|{Path.cwd().name}", Path("plan.html").read_text())
    assert run(aavalid, f"{command} --json").stdout == first.stdout


def test_a_checks_page_has_its_command_and_each_remedys_options_give_its_rate(aavalid, tmp_path):
    orders().to_csv("my orders.csv", sep="\t", index=False)
    options = "--id user_id --metric whale --delimiter tab --where 'amount > 1 -- hunter2' --simulations 2000"
    first = aavalid(f"check '{tmp_path}/my orders.csv' {options} --report check.html --json")
    *remedies, command = snippets(Path("check.html"))
    assert not re.search(f"hunter2|{tmp_path.name}", Path("check.html").read_text())
    assert run(aavalid, f"{command} --json").stdout == first.stdout
    quoted = json.loads(first.stdout)["results"][0]["remedies"]
    assert len(remedies) == len(quoted) > 0
    for options, remedy in zip(remedies, quoted, strict=True):
        [result] = json.loads(run(aavalid, f"{command} {options} --json").stdout)["results"]
        assert result["verdict"] == "valid"
        assert result["false_positive_rate"] == pytest.approx(remedy["false_positive_rate"], abs=0.02)


def test_a_real_experiment_gets_no_option_that_would_change_its_arms(aavalid):
    rng = np.random.default_rng(0)
    arms = pd.DataFrame({"arm": np.where(np.arange(2_000) % 10, "control", "new"), "x": rng.lognormal(0, 1.5, 2_000)})
    arms.sample(frac=1, random_state=0).to_csv("arms.csv", index=False)
    outcome = aavalid("check arms.csv --arm arm --split 90/10 --remedies allow=split --report check.html")
    assert "Remedy 1: in the next experiment, use" in outcome.stdout
    assert "--split" not in outcome.stdout
    assert [text.split()[:2] for text in snippets(Path("check.html"))] == [["aavalid", "check"]]
