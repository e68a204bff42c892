import json
import os
import re
import resource
import shutil
import signal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

from aavalid.analysis.checks import analyse
from aavalid.catalog.loading import load_catalog
from aavalid.commands import catalog_edits, fix
from aavalid.commands.backtest import backtest_dates, check_window
from aavalid.commands.demo.shop import build_demo
from aavalid.errors import SettingsError
from aavalid.sources.warehouse.extract import extract
from tests.catalog.imports.test_growthbook import definitions, metric

CATALOG = """\
warehouse: duckdb:///shop.duckdb  # ours
include: team.yaml
sources:
  users:
    query: SELECT * FROM orders WHERE happened >= :start AND happened < :end
    id: user_id
    window_days: 7
defaults: {remedies: {allow: [cap, test]}}
"""
TEAM = """\
# The team's metrics
metrics:
    spend:   # in dollars
        source: users
        column: amount
        cap: p99.999   # against typos

    visits: {source: users, column: visits}
"""
FIX = "fix spend --as-of 2024-01-22 --windows 3"


@pytest.fixture
def shop(aavalid):
    """Three weeks, the last with an outlier."""
    rng = np.random.default_rng(0)
    orders = pd.DataFrame({"user_id": range(6_000), "amount": rng.gamma(2, 10, 6_000), "visits": rng.poisson(3, 6_000)})
    orders["happened"] = pd.Timestamp("2024-01-03") + pd.to_timedelta(orders.user_id // 2_000 * 7, "D")
    orders.loc[5_000, "amount"] = 99_000
    with duckdb.connect("shop.duckdb") as warehouse:
        warehouse.from_df(orders).create("orders")
    Path("aavalid.yaml").write_text(CATALOG)
    Path("team.yaml").write_text(TEAM)
    return Path("team.yaml")


def test_a_test_for_drops_is_told_which_drop_its_remedy_detects(aavalid, shop):
    shop.write_text(TEAM.replace("column: amount", "column: amount\n        alternative: less"))
    assert "It detects a drop of" in aavalid(f"{FIX} --dry-run").stdout


def test_a_remedy_that_replaces_another_split_names_it(aavalid, shop):
    with duckdb.connect("shop.duckdb") as warehouse:
        warehouse.sql("UPDATE orders SET amount = amount ** 3")
    Path("aavalid.yaml").write_text(CATALOG.replace("[cap, test]", "[cap, split]"))
    shop.write_text(TEAM.replace("cap: p99.999", "splits: [50/50, 99/1]"))
    assert "in place of 99/1" in aavalid(f"{FIX} --split 50/50 --dry-run").stdout


def test_it_backtests_shows_the_diff_and_edits_the_file_that_holds_the_metric(aavalid, shop):
    shop.chmod(0o640)
    dry = aavalid(f"{FIX} --dry-run")
    assert (dry.exit_code, shop.read_text()) == (0, TEAM)
    assert "-        cap: p99.999   # against typos\n+        cap: p99.5   # against typos" in dry.stdout
    assert "It holds in 2 of 2 past windows.\n1 window left out, such as 2024-01-01" in dry.stdout
    assert [line.split()[1::2] for line in dry.stdout.splitlines() if line.startswith("2024-01-22")] == [
        ["invalid", "valid"]
    ]
    assert aavalid(FIX).exit_code == 0
    assert (shop.read_text(), shop.stat().st_mode & 0o777) == (TEAM.replace("p99.999", "p99.5"), 0o640)
    again = aavalid(FIX)
    assert (again.exit_code, "is valid" in again.stdout, "Nothing was written" in again.stdout) == (0, True, True)
    assert sorted(path.name for path in Path().iterdir()) == ["aavalid.yaml", "shop.duckdb", "team.yaml"]


def test_a_remedys_number_is_the_one_that_explain_gives_it(aavalid, shop):
    Path("aavalid.yaml").write_text(CATALOG.replace("{remedies: {allow: [cap, test]}}", "{splits: [90/10]}"))
    listed = re.findall(r"Remedy (\d+): (.+)", aavalid("explain spend --as-of 2024-01-22").stdout)
    assert len(listed) > 2
    number, description = listed[-1]
    assert f"Remedy {number}: {description.strip()}" in aavalid(f"{FIX} --remedy {number} --dry-run").stdout


def test_keys_that_leave_out_most_ids_are_still_backtested(aavalid, shop):
    with duckdb.connect("shop.duckdb") as warehouse:
        warehouse.execute("UPDATE orders SET amount = NULL WHERE user_id % 4 > 0")
    shop.write_text(text := TEAM.replace("cap: p99.999", "nulls: zero"))
    refused = aavalid(f"{FIX} --set nulls=drop")
    assert (refused.exit_code, shop.read_text()) == (1, text)
    assert "It holds in 2 of 2 past windows." in refused.stdout


def test_a_remedy_that_fails_its_backtest_is_written_only_by_force(aavalid, shop):
    with duckdb.connect("shop.duckdb") as warehouse:
        warehouse.execute("UPDATE orders SET amount = 0 WHERE user_id BETWEEN 2005 AND 3999")
    refused = aavalid(FIX)
    assert (refused.exit_code, shop.read_text()) == (1, TEAM)
    assert "It holds in 1 of 2 past windows." in refused.stdout
    assert aavalid(f"{FIX} --force").exit_code == 0
    assert shop.read_text() != TEAM


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fix spnd", "did you mean spend"),
        (f"{FIX} --remedy 9", "has no remedy 9; choose from:\n  1: cap at p99.5"),
        (f"{FIX} --split 90/10", "not checked at 90/10; use 50/50"),
        (f"{FIX} --split half", "'half' is not a split"),
        ("fix visits[plan=a] --as-of 2024-01-22", "has no segment [plan=a]"),
        ("fix spend --as-of 2020-01-01", "no rows"),
        ("fix", "name one metric, or give --defaults"),
        (f"{FIX} --defaults", "name one metric, or give --defaults"),
        (f"{FIX} --set cap", "KEY=VALUE"),
        (f"{FIX} --set caps=p99", "did you mean cap"),
        (f"{FIX} --set cap=high", "spend can't take these keys: cap"),
        (f"{FIX} --set cap=[p9", "as in the catalog"),
        (f"{FIX} --set cap=p99 --remedy 2", "not both"),
        (f"{FIX} --set covariates=[age]", "age"),
        (f"{FIX} --expect 000000", "Either it is another catalog"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(aavalid, shop, line, message):
    outcome = aavalid(line)
    assert (outcome.exit_code, shop.read_text()) == (2, TEAM)
    assert message in outcome.stderr


def test_a_metric_that_shares_the_entry_keeps_its_own_settings(aavalid, shop):
    shop.write_text(text := TEAM.replace("spend: ", "spend: &spend") + "    tips: {<<: *spend, seed: 1}\n")
    outcome = aavalid(FIX)
    expected = text.replace("p99.999", "p99.5").replace("seed: 1", "seed: 1, cap: p99.999")
    assert (outcome.exit_code, shop.read_text()) == (0, expected)
    assert "+    tips: {<<: *spend, seed: 1, cap: p99.999}" in outcome.stdout


def test_keys_that_are_given_are_backtested_and_written_as_they_are(aavalid, shop):
    outcome = aavalid(f"{FIX} --set cap=p98 --set 'splits=[60/40]'")
    assert (outcome.exit_code, "It holds in 2 of 2 past windows" in outcome.stdout) == (0, True)
    assert "cap: p98   # against typos\n        splits: [60/40]\n" in shop.read_text()
    assert "has these keys already" in aavalid(f"{FIX} --set cap=p98").stdout
    assert aavalid(f"{FIX} --set cap=null").exit_code == 1


SPEND = "source: users, column: amount"


@pytest.mark.parametrize(
    "metrics",
    [
        f"spend: {{{SPEND}, cap: &limit 90000}}, tips: {{{SPEND}, cap: *limit}}",
        f"spend: &all {{{SPEND}}}, tips: *all",
        f"tips: &all {{{SPEND}}}, spend: *all",
        f"spend: &all {{{SPEND}}}, tips: &more {{<<: *all, seed: 1}}, fees: {{<<: *more, seed: 2}}",
    ],
)
def test_an_edit_reaches_no_other_metric_through_an_anchor(shop, metrics):
    shop.write_text(f"metrics: {{{metrics}}}")
    before, keys = load_catalog(Path("aavalid.yaml")), {"cap": "p99", "cap_among": "nonzero"}
    catalog_edits.save_edit(catalog_edits.draft_entries(before, ["spend"], keys))
    for name, new in load_catalog(Path("aavalid.yaml")).metrics.items():
        assert catalog_edits.is_same_metric(new, before.metrics[name].changed(keys if name == "spend" else {}))


def test_an_edit_that_reaches_another_key_through_an_anchor_is_refused(shop):
    shop.write_text(f"metrics: {{spend: {{{SPEND}, cap: &limit 90000, tags: [*limit]}}}}")
    with pytest.raises(SettingsError, match="would change other keys of spend too"):
        catalog_edits.draft_entries(load_catalog(Path("aavalid.yaml")), ["spend"], {"cap": "p99"})


def test_a_metric_that_is_merged_in_keeps_its_keys(shop):
    shop.write_text(text := f"metrics:\n  <<:\n    spend: {{{SPEND}, owner: ads}}\n")
    catalog_edits.save_edit(catalog_edits.draft_entries(load_catalog(Path("aavalid.yaml")), ["spend"], {"cap": "p99"}))
    assert shop.read_text() == text.replace("ads", "ads, cap: p99")


def test_the_file_is_replaced_whole_and_keeps_its_owner_and_its_symlink(shop):
    real = shop.rename("real.txt")
    shop.symlink_to(real)
    if os.geteuid() == 0:
        os.chown(real, 1234, 5678)
    os.utime(real, (0, 0))
    before = real.stat()
    draft = catalog_edits.draft_entries(load_catalog(Path("aavalid.yaml")), ["spend"], {"cap": "p9"})
    with real.open() as opened_before:
        catalog_edits.save_edit(draft)
        assert opened_before.read() == TEAM
    assert (real.stat().st_uid, real.stat().st_gid) == (before.st_uid, before.st_gid)
    assert real.stat().st_mtime > 0
    assert (shop.is_symlink(), real.read_text()) == (True, TEAM.replace("p99.999", "p9"))


def test_a_full_disk_leaves_the_file_whole(shop):
    draft = catalog_edits.draft_entries(load_catalog(Path("aavalid.yaml")), ["spend"], {"effect": "relative"})
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(TEAM) + 5, limits[1]))
    try:
        with pytest.raises(SettingsError, match="can't write"):
            catalog_edits.save_edit(draft)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert shop.read_text() == TEAM


def test_an_edit_made_meanwhile_is_not_overwritten(shop):
    catalog = load_catalog(Path("aavalid.yaml"))
    draft = catalog_edits.draft_entries(catalog, ["spend"], {"cap": "p99"})
    shop.write_text("theirs")
    with pytest.raises(SettingsError, match="was edited"):
        catalog_edits.save_edit(draft)
    assert shop.read_text() == "theirs"


def test_an_imported_metric_gets_an_entry_laid_over_it(aavalid, shop):
    imported = definitions({"revenue": metric("mean")})
    imported["factTables"][0]["data"]["sql"] = "SELECT user_id, amount, happened AS timestamp FROM orders"
    Path("growthbook.json").write_text(json.dumps(imported))
    text = "warehouse: duckdb:///shop.duckdb\ngrowthbook: {file: growthbook.json, id: user_id, window_days: 7}\n"
    Path("aavalid.yaml").write_text(text)
    line = FIX.replace("spend", "revenue")
    assert aavalid(line).exit_code == 0
    assert Path("aavalid.yaml").read_text() == f"{text}metrics:\n  revenue:\n    cap: p99.5\n"
    assert "is valid" in aavalid(line).stdout


def test_every_remedy_in_the_demo_goes_through_fix_and_comes_out_valid(tmp_path):
    """Through the command's own steps, so that each metric is diagnosed once and not once for each remedy."""
    demo = build_demo(tmp_path)
    catalog, original, fixed = load_catalog(demo.catalog_path), shutil.copy(demo.catalog_path, tmp_path / "copy"), []
    for name, settings in catalog.metrics.items():
        data = extract(catalog, settings.source, [name], demo.last).metric_data(settings)
        for result in (each.dated(demo.last) for each in analyse(name, data, settings)):
            for remedy in result.remedies or ():
                change = fix.KeyChange.of(remedy)
                draft = catalog_edits.draft_entries(catalog, [name], change.keys)
                checked_windows = [
                    check_window(draft, as_of) for as_of in backtest_dates(catalog, [name], demo.last, 1)
                ]
                tonight, past = (
                    fix.metric_window(each, result, change, settings.min_ids_ratio) for each in checked_windows
                )
                assert (tonight.after.verdict, tonight.fails, past.fails) == ("valid", False, False), (name, remedy)
                assert past.after
                catalog_edits.save_edit(draft)
                assert load_catalog(demo.catalog_path).metrics == draft.after.metrics
                shutil.copy(original, demo.catalog_path)
                fixed.append(name)
    assert {"revenue", "page_views", "gift_card_sales", "delivery_hours"} <= set(fixed)
