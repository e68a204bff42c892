"""`aavalid backfill`, and the commands that work on what it stored."""

from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aavalid.catalog.loading import load_catalog
from aavalid.errors import SettingsError
from aavalid.flows.dates import dates_between
from aavalid.history.store import History
from aavalid.tasks import simulate
from tests.flows.shop import BEFORE, BREAKS, FIRST, NIGHTS, RECOVERS, STILL, UNDATED


@given(st.dates(date(2000, 1, 1), date(2020, 1, 1)), st.integers(0, 800), st.sampled_from(["day", "week", "month"]))
def test_dates_cover_the_range_in_even_steps(first, days, every):
    shortest, longest = {"day": (1, 1), "week": (7, 7), "month": (28, 31)}[every]
    last = first + timedelta(days=days)
    dates = dates_between(first, last, every)
    assert dates[0] == first
    assert 0 <= (last - dates[-1]).days < longest
    assert all(shortest <= (later - earlier).days <= longest for earlier, later in pairwise(dates))


def test_a_short_month_does_not_shift_the_months_after_it():
    dates = dates_between(date(2023, 12, 31), date(2024, 3, 31), "month")
    assert list(map(str, dates)) == ["2023-12-31", "2024-01-31", "2024-02-29", "2024-03-31"]


@pytest.mark.parametrize(
    ("first", "last", "message"),
    [(BREAKS, FIRST, "after the last"), (FIRST, date.max, "future"), (date.min, FIRST, "shorten the range")],
)
def test_a_senseless_range_is_refused(first, last, message):
    with pytest.raises(SettingsError, match=message):
        dates_between(first, last, "day")


def test_a_backfill_is_one_flow_run_and_only_its_last_date_is_a_finding(aavalid, shop, server):
    ran = aavalid("backfill", "--from", FIRST, "--to", RECOVERS, "--every", "day", "--json")
    changes = [(result["as_of"], result["change"]) for result in ran.results if result["metric"] == "spiky"]
    assert changes == list(
        zip(map(str, NIGHTS), ["new", "steady", "regressed", "still_broken", "recovered"], strict=True)
    )
    assert ran.code == 0
    assert f"{BREAKS} (3 of 5): 1 valid, 1 invalid" in ran.err.splitlines()
    assert {f"store {night}" for night in NIGHTS} <= set(server.task_runs(server.last_run()))
    assert shop.reported() == {("steady", RECOVERS): "valid", ("spiky", RECOVERS): "valid"}
    assert aavalid("backfill", "--from", FIRST, "--to", BREAKS).code == 1


def test_only_gaps_are_filled_unless_asked_to_replace(aavalid, shop, server):
    def simulated(*options):
        assert len(aavalid("backfill", "--from", FIRST, "--to", BEFORE, "--json", *options).results) == 4
        return {task for task in server.task_runs(server.last_run()) if task.startswith("simulate")}

    aavalid("run", "--as-of", FIRST)
    aavalid("run", "--as-of", BEFORE, "--metric", "steady")
    assert simulated() == {f"simulate spiky as of {BEFORE}"}
    assert len(simulated("--replace")) == 4


def test_a_date_with_no_data_is_an_error_and_the_later_ones_go_on(aavalid, shop):
    empty = FIRST - timedelta(days=1)
    ran = aavalid("backfill", "--from", empty, "--to", FIRST, "--metric", "steady", "--json")
    assert (ran.code, [result["verdict"] for result in ran.results]) == (2, ["error", "valid"])
    assert shop.stored() == {("steady", empty): "error", ("steady", FIRST): "valid"}


def test_each_date_is_stored_before_the_next_starts(aavalid, shop, monkeypatch):
    stored_at_start = []

    def watch_and_analyse(*arguments, analyse=simulate.analyse, **keys):
        stored_at_start.append(len(shop.stored()) if shop.history.exists() else 0)
        return analyse(*arguments, **keys)

    monkeypatch.setattr(simulate, "analyse", watch_and_analyse)
    aavalid("backfill", "--from", FIRST, "--to", BREAKS, "--metric", "steady")
    assert stored_at_start == [0, 1, 2]


def test_an_open_episodes_remedies_are_handed_to_the_next_night(aavalid, shop, monkeypatch):
    handed = []

    def watch_and_analyse(*arguments, analyse=simulate.analyse, earlier):
        handed.append([remedy.description for remedies in earlier.values() for remedy in remedies])
        return analyse(*arguments, earlier=earlier)

    monkeypatch.setattr(simulate, "analyse", watch_and_analyse)
    shop.edit(defaults={})
    ran = aavalid("backfill", "--from", STILL, "--to", RECOVERS, "--metric", "spiky", "--json")
    assert handed == [[], [remedy["description"] for remedy in ran.results[0]["remedies"]]]
    assert handed[1]
    assert History(load_catalog(shop.catalog_path)).last_remedies(["spiky"], date.max) == {}


def test_a_source_that_does_not_bind_end_is_refused(aavalid, shop):
    shop.edit({"today": shop.source(f"{UNDATED} -- not :end")}, {"undated": shop.metric("steady", "today")})
    ran = aavalid("backfill", "--from", FIRST, "--to", BEFORE)
    assert ran.code == 2
    assert "not bound in: today" in ran.err
    assert not shop.history.exists()
    assert aavalid("backfill", "--from", FIRST, "--to", FIRST, "--metric", "steady").code == 0


def test_a_past_report_leaves_the_current_one_alone(aavalid, shop):
    assert "no history" in aavalid("report").err
    aavalid("backfill", "--from", BEFORE, "--to", RECOVERS)
    current = shop.reported()

    past = aavalid("report", "--as-of", STILL)
    assert shop.reported(Path(past.out.strip()).parent) == {("steady", STILL): "valid", ("spiky", STILL): "invalid"}
    assert shop.reported() == current

    for day in ("2020-01-01", "2999-01-01"):
        refused = aavalid("report", "--as-of", day)
        assert (refused.code, refused.out) == (2, "")

    (shop.site / "index.html").unlink()
    assert aavalid("report").out == f"{shop.site / 'index.html'}\n"
    assert (shop.site / "index.html").exists()


def test_prune_drops_old_draws_and_keeps_every_result(aavalid, shop):
    aavalid("backfill", "--from", FIRST, "--to", BREAKS)
    results = shop.stored()
    [(old_draws,)] = shop.ask_history(f"select count(*) from draws where as_of < '{BREAKS}'")
    assert f"{old_draws:,} draws" in aavalid("prune", "--before", BREAKS).out
    assert shop.ask_history("select distinct as_of from draws") == [(BREAKS,)]
    assert shop.stored() == results


def test_the_demo_runs_twice_and_spares_a_users_files(aavalid, shop, tmp_path, monkeypatch):
    monkeypatch.setattr("aavalid.commands.demo.shop.NIGHTS", 2)  # tests/commands/demo checks every night's story
    for _ in range(2):
        ran = aavalid("demo", tmp_path / "demo")
        assert ran.code == 0, ran.err
        assert "regressed" in ran.out
        assert ran.out.splitlines()[-1] == str(tmp_path / "demo/site/index.html")
    assert (tmp_path / "demo/site/index.html").exists()

    catalog = shop.catalog_path.read_text()
    assert aavalid("demo", shop.folder).code == 2
    assert shop.catalog_path.read_text() == catalog
