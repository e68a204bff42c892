import json
import math
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

from aavalid import validate
from aavalid.commands import plan as planning

END, DAYS_OF_DATA = date(2024, 6, 1), 45
CATALOG = """
warehouse: duckdb:///shop.duckdb
defaults: {simulations: 2000, splits: [90/10], size: 100}
sources:
  visits: {query: "SELECT * FROM visits WHERE day >= :start AND day < :end", id: who, grain: event, window_days: 3}
  bare: {query: "SELECT who, spend FROM visits WHERE day >= :start", id: who, grain: event, window_days: 3}
  all_time: {query: "SELECT DISTINCT who, 1 AS x FROM visits", id: who}
metrics:
  spend: {source: visits, column: spend, aggregate: sum, segments: region}
  pages: {source: visits, column: pages, aggregate: sum}
  whale: {source: visits, column: whale, aggregate: max}
  elsewhere: {source: bare, column: spend, aggregate: sum}
  lifetime: {source: all_time, column: x}
"""


@pytest.fixture
def visits(aavalid):
    """1,500 people who keep returning, so that a formula for independent days would be wrong."""
    rng, size = np.random.default_rng(0), 9000
    visits = pd.DataFrame(
        {
            "who": rng.integers(0, 1500, size),
            "day": pd.Timestamp(END) - pd.to_timedelta(rng.integers(1, DAYS_OF_DATA + 1, size), "D"),
            "spend": rng.integers(1, 20, size),
            "pages": rng.poisson(3, size),
            "whale": rng.normal(10, 1, size),
        }
    )
    visits.loc[0, ["day", "whale"]] = pd.Timestamp(END - timedelta(1)), 1e6
    visits["region"] = np.where(visits["who"] % 3, "UK", "FR")
    with duckdb.connect("shop.duckdb") as warehouse:
        warehouse.sql("CREATE TABLE visits AS FROM visits")
    Path("aavalid.yaml").write_text(CATALOG)
    return visits


@pytest.fixture
def plan(aavalid, visits):
    return lambda options: aavalid(f"plan --as-of {END} {options}")


def by_pandas(visits, days, column, **keys):
    recent = visits[visits["day"] >= pd.Timestamp(END - timedelta(days))]
    return validate(recent.groupby("who")[[column]].sum(), column, simulations=2000, diagnose=False, **keys)[0]


def test_the_plan_is_the_check_of_those_days_split_and_rows_and_stores_nothing(plan, visits):
    outcome = plan("--days 14 --split 25/25 --where \"region = 'UK'\" --json")
    found = json.loads(outcome.stdout)
    expected = by_pandas(visits[visits["region"] == "UK"], 14, "spend", split="25/25")
    spend = found["results"][0]
    assert [entry["metric"] for entry in found["results"]] == ["spend", "pages", "whale"]
    assert (spend["ids"], spend["split"], spend["days_needed"]) == (expected.ids, "25/25", None)
    assert spend["false_positive_rate"] == expected.false_positive_rate
    assert "region" in found["not_checked"]["elsewhere"]
    assert ":start" in found["not_checked"]["lifetime"]
    assert sorted(path.name for path in Path().iterdir()) == ["aavalid.yaml", "shop.duckdb"]


@pytest.mark.parametrize(("days", "lift"), [(7, 0.085), (35, 0.105)], ids=["longer", "shorter"])
def test_days_needed_are_the_first_whole_weeks_that_detect_the_lift(plan, visits, monkeypatch, days, lift):
    windows, extract = [], planning.extract

    def counted(catalog, source, *arguments, **keys):
        windows.append(catalog.sources[source].window_days)
        return extract(catalog, source, *arguments, **keys)

    monkeypatch.setattr(planning, "extract", counted)
    results = json.loads(plan(f"--days {days} --lift {lift:.1%} --metric spend --metric pages --json").stdout)[
        "results"
    ]
    for entry in results:
        lifts = {
            weeks: by_pandas(visits, weeks, entry["metric"]).sensitivity.detectable_lift for weeks in range(7, 50, 7)
        }
        assert entry["days_needed"] == min(weeks for weeks in lifts if lifts[weeks] <= lift) != days
    assert len(windows) == len(set(windows))


def test_an_invalid_metrics_days_are_those_with_its_first_remedy(plan, visits):
    (entry,) = json.loads(plan("--days 7 --lift 1.2% --metric whale --json").stdout)["results"]
    remedy = entry["remedies"][0]

    def detects(days):
        recent = visits[visits["day"] >= pd.Timestamp(END - timedelta(days))].groupby("who")[["whale"]].max()
        (result,) = validate(recent, "whale", simulations=2000, diagnose=False, **remedy["settings"])
        return result.sensitivity.detectable_lift <= 0.012

    assert (entry["verdict"], entry["days_needed_verdict"]) == ("invalid", "valid")
    assert entry["days_needed_remedy"] == remedy["description"]
    assert entry["days_needed"] == next(filter(detects, range(7, 50, 7)))


def test_a_metric_that_needs_more_ids_gets_the_days_at_which_it_is_sound(visits):
    def result(days):
        found = by_pandas(visits, days, "spend")
        return replace(found, verdict="invalid") if days < 21 else found

    search = planning.DaysSearch(0.5, 7, result(7))
    while search.next_days:
        search.record(result(search.next_days))
    assert search.duration.days_needed == 21


def test_a_lift_past_the_data_is_said_to_be(plan, visits):
    (entry,) = json.loads(plan("--days 14 --lift 1% --metric spend --json").stdout)["results"]
    all_data = by_pandas(visits, DAYS_OF_DATA, "spend").sensitivity.detectable_lift
    assert entry["days_needed"] is None
    assert f"than there is. The data of the last 49 days detects {all_data:.1%}" in entry["days_needed_reason"]


@pytest.mark.parametrize("asked", [0.1, 0.7, 0.8, 0.9, 0.99])
def test_the_end_of_the_data_is_given_as_the_shortest_window_that_holds_it_all(visits, asked):
    start = by_pandas(visits, 14, "spend")
    for days_of_data in range(14, 183):
        search, tried = planning.DaysSearch(asked * start.detectable_lift, 14, replace(start, ids=14)), []
        while days := search.next_days:
            tried.append(days)
            search.record(replace(start, ids=min(days, days_of_data)))
        shortest = min(days for days in planning.DURATIONS if days >= days_of_data)
        assert (search.duration.ending, search.duration.days) == ("past_data", shortest)
        assert len(set(tried)) == len(tried)


def test_metrics_that_count_from_entry_get_their_days_too(plan, visits):
    source = "timed: {query: FROM visits WHERE day >= :start, id: who, grain: event, event_time: day, window_days: 3}"
    metrics = """
  late: {source: timed, column: spend, aggregate: sum, delay: 7d, window: 7d}
  adjusted: {source: timed, column: spend, aggregate: sum, pre_period_days: 7}"""
    Path("aavalid.yaml").write_text(CATALOG.replace("sources:", f"sources:\n  {source}") + metrics)
    (late,) = json.loads(plan("--days 10 --lift 20% --metric late --json").stdout)["results"]

    def detects(days):
        recent = visits[visits["day"] >= pd.Timestamp(END - timedelta(days))]
        since_entry = (recent["day"] - recent.groupby("who")["day"].transform("min")).dt.days
        closed = recent.groupby("who")["day"].transform("min") <= pd.Timestamp(END - timedelta(14))
        week = recent.assign(spend=recent["spend"] * since_entry.between(7, 13))[closed]
        return by_pandas(week, days, "spend").sensitivity.detectable_lift <= 0.2

    assert (late["verdict"], late["days_needed"]) == ("error", next(filter(detects, range(14, 50, 7))))
    outcome = plan("--days 14 --lift 1% --metric adjusted")
    assert outcome.exit_code == 0
    assert "(all the data)" in outcome.stdout


def test_a_plan_for_drops_shows_a_drop_in_its_heading_and_its_table(plan):
    Path("aavalid.yaml").write_text(CATALOG.replace("column: pages,", "column: pages, alternative: less,"))
    options = "--days 14 --lift 20% --metric pages"
    (entry,) = json.loads(plan(f"{options} --json").stdout)["results"]
    printed = plan(options).stdout
    assert "to detect a drop of 20%" in printed
    assert f" -{entry['sensitivity']['detectable_lift']:.1%} " in printed


def test_a_week_with_no_data_is_not_the_end_of_the_data(visits):
    kept = visits[~visits["day"].between(pd.Timestamp(END - timedelta(28)), pd.Timestamp(END - timedelta(22)))]
    start = by_pandas(kept, 21, "spend")
    search = planning.DaysSearch(0.95 * start.sensitivity.detectable_lift, 21, start)
    while search.next_days:
        search.record(by_pandas(kept, search.next_days, "spend"))
    assert 28 < (search.duration.days_needed or math.inf) <= 49


def test_the_table_and_the_page_give_the_first_remedy_and_what_was_not_checked(plan):
    outcome = plan("--days 14 --lift 20% --report plan.html")
    whale = next(line for line in outcome.stdout.splitlines() if line.startswith("whale"))
    assert outcome.exit_code == 1
    assert "invalid" in whale
    assert "cap at" in whale
    assert "With its first remedy, a lift of 20% needs" in outcome.stdout
    for text in (outcome.stdout, Path("plan.html").read_text()):
        assert "Did not check lifetime" in text
        assert "14 days at 50/50" in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--days 7 --lift 3", "such as 3%"),
        ("--days 7 --split 90", "--split"),
        ("--days 7 --metric spnd", "did you mean spend"),
        ("--days 7 --metric lifetime --metric pages", ":start"),
        ("--days 7 --where 'regio = 1'", "regio"),
        ("--days 7 --where '1; DROP TABLE visits' --metric spend", "not one SQL condition"),
        ("--days 7 --as-of 2020-01-01 --metric spend", "no rows"),
        ("--days 7 --as-of 2999-01-01", "in the future"),
    ],
)
def test_what_cannot_be_planned_exits_2_with_the_cause(plan, options, message):
    outcome = plan(options)
    assert outcome.exit_code == 2
    assert message in outcome.output
    assert "Traceback" not in outcome.output


def test_the_answer_comes_first_and_a_valid_metric_that_is_too_weak_gets_a_no(plan):
    options = "--days 14 --lift 8% --metric spend --metric pages --metric whale"
    results = json.loads(plan(f"{options} --json").stdout)["results"]
    for entry in results:
        is_enough = (entry["sensitivity"]["detectable_lift"] or math.inf) <= 0.08
        assert entry["can_run"] == (entry["verdict"] == "valid" and is_enough)
    assert [(entry["verdict"], entry["can_run"]) for entry in results[::2]] == [("valid", False), ("invalid", False)]
    assert f"needs {results[0]['days_needed']} days" in results[0]["can_run_reason"]
    outcome = plan("--days 14 --lift 20% --metric spend --metric whale --report plan.html")
    assert outcome.stdout.startswith("Can I run this experiment? Yes for 1 metric, no for 1.\n")
    assert "<h1>Yes for 1 metric, no for 1.</h1>" in Path("plan.html").read_text()
    plan("--days 14 --lift 1% --metric spend --report plan.html")
    assert 'class="verdict valid"' not in Path("plan.html").read_text()
