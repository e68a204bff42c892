"""Nights that one release judged, continued by the next.

The saved folder has a warehouse, and three nights and their alerts as 0.2.0 stored them. It is never written again.
`whale` has had one huge value all along, and `late_whale` gets one on the fourth night.
"""

from dataclasses import replace

import duckdb
import pytest

from aavalid.alerts.dispatch import send_news
from aavalid.analysis.checks import analyse
from aavalid.history.episodes import episodes
from aavalid.history.health import health
from aavalid.history.migrations import migrate
from aavalid.history.store import History
from aavalid.messages.wording import sentence
from aavalid.model.analysis import Analysis
from aavalid.sources.warehouse.extract import extract
from tests.history.nights import ask, day, make_history, night, peeked, unpacked

OLD_NIGHTS = """
    select metric, as_of, verdict, change, broken_since, suspect, cause, false_positive_rate, rate_interval
    from results where as_of < '2026-01-04' order by all
"""


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("upgraded")
    catalog, messages = unpacked("format_2_upgrade.tar.xz", folder), []
    before = ask(folder, OLD_NIGHTS), catalog.history.read_bytes()
    data, history = extract(catalog, "visits", list(catalog.metrics), day(3)), History(catalog)
    found = [one for name, metric in catalog.metrics.items() for one in analyse(name, data.metric_data(metric), metric)]
    tonight = history.store([result.dated(day(3)) for result in found]).results
    send_news(catalog, history, {"chat/team": messages.append})
    history.store([result.dated(day(4)) for result in found])
    send_news(catalog, history, {"chat/team": messages.append})
    return {"folder": folder, "before": before, "history": history, "messages": messages} | {
        result.metric: result for result in tonight
    }


def test_old_nights_keep_their_verdicts_and_changes(upgraded):
    assert ask(upgraded["folder"], OLD_NIGHTS) == upgraded["before"][0]
    assert len(upgraded["before"][0]) == 30


def test_the_names_of_small_levels_are_gone_from_the_file(upgraded):
    assert b"ada@example.com" in upgraded["before"][1]
    assert b"ada@example.com" not in (upgraded["folder"] / "history.duckdb").read_bytes()
    assert ask(upgraded["folder"], "select distinct unchecked_segments from results where metric = 'by_plan'") == [(1,)]


def test_a_run_that_is_killed_between_a_migration_and_its_rewrite_leaves_that_to_the_next(tmp_path):
    catalog = unpacked("format_2_upgrade.tar.xz", tmp_path)
    with duckdb.connect(catalog.history) as db:
        migrate(db, catalog.warehouse)
    assert b"ada@example.com" in catalog.history.read_bytes()
    History(catalog).store([])
    assert b"ada@example.com" not in catalog.history.read_bytes()


@pytest.mark.parametrize(
    ("name", "change", "is_flagged", "said"),
    [
        ("spend", "rejudged", False, "no longer counts as broken, only because aavalid was upgraded"),
        ("whale_sequential", "rejudged", True, "only because aavalid was upgraded, and now sees a loss of power"),
        ("whale_peeked", "still_broken", False, "500,000"),
        ("late_sequential", "regressed", True, "the largest value rose from 49 to 500,000"),
        ("late_peeked", "still_broken", True, "the largest value rose from 49 to 500,000"),
        ("spend_sequential", "steady", False, "is valid"),
    ],
)
def test_what_the_upgrade_did_is_told_apart_from_what_the_data_did(upgraded, name, change, is_flagged, said):
    result = upgraded[name]
    assert (result.change, result.is_flagged, result.redefined) == (change, is_flagged, False)
    assert said in sentence(result)
    assert bool(result.moved) == name.startswith("late")


def test_one_alert_tells_of_it_and_of_no_recovery(upgraded):
    [message] = upgraded["messages"]
    assert message.title.endswith(": 2 broken, 1 worse, 1 fault in the settings, 2 cleared by the upgrade")
    assert "Found broken by the upgrade" in message.body
    assert "No longer counted as broken: 2 metrics" in message.body
    assert "recovered" not in message.body.lower()


def test_the_index_can_tell_an_upgrade_from_a_recovery(upgraded):
    series = upgraded["history"].snapshot().series
    assert [(one.broken, one.rejudged) for one in health(series)] == [(4, 0), (4, 0), (4, 0), (4, 3), (4, 0)]
    assert [(one.recovered, one.rejudged) for one in episodes(series[0].timeline)] == [(day(3), True)]


def test_nights_that_the_new_release_replaces_are_no_recovery_either(tmp_path):
    catalog, messages = unpacked("format_2_upgrade.tar.xz", tmp_path), []
    history = History(catalog)
    history.store([replace(peeked(number, metric="spend"), promise_verdict="invalid") for number in range(3)])
    send_news(catalog, history, {"chat/team": messages.append})
    assert messages[0].title.endswith("1 fault in the settings, 1 cleared by the upgrade")


def test_which_changes_across_an_upgrade_are_its_doing(tmp_path):
    def old(verdict, number=0, **fields):
        return night(number, verdict, rules_version=1, **fields)

    def new(verdict, by_old_rules, number=1, ids=1050, **fields):
        return night(number, verdict, promise_verdict=by_old_rules, ids=ids, **fields)

    median = Analysis(statistic="quantile", quantile=0.5)
    growthbook = Analysis(platform="growthbook", in_progress="include")
    windowed = replace(growthbook, window="7d")
    daily = replace(peeked(1, "borderline"), promise_verdict="invalid")
    stories = {
        "both releases see a regression": ([old("valid"), new("invalid", "invalid")], "regressed"),
        "both see a recovery": ([old("invalid"), new("valid", "valid")], "recovered"),
        "the rows are the same": ([old("valid"), new("invalid", "invalid", ids=1000)], "rejudged"),
        "the old verdict is unknown": ([old("invalid"), new("valid", "valid", analysis=median)], "rejudged"),
        "unknown, and the data moved": ([old("invalid"), new("valid", None, ids=2000, analysis=median)], "recovered"),
        "borderline apart from peeking": ([old("invalid"), daily], "rejudged"),
        "a backfill before old nights": ([new("valid", "invalid", number=0), old("invalid", 1)], "rejudged"),
        "a platform's defaults changed": ([old("valid"), new("invalid", "invalid", analysis=growthbook)], "rejudged"),
        "it counts other IDs": ([old("valid"), new("invalid", "invalid", ids=3000, analysis=windowed)], "rejudged"),
        "no upgrade": ([new("valid", "valid", number=0), new("invalid", "valid")], "regressed"),
    }
    nights = [replace(one, key=replace(one.key, metric=name)) for name, (own, _) in stories.items() for one in own]
    seconds = make_history(tmp_path, {name: {} for name in stories}).preview(nights)[1::2]
    assert {one.metric: one.change for one in seconds} == {name: change for name, (_, change) in stories.items()}
    assert not next(one for one in seconds if one.metric == "borderline apart from peeking").broken_since


def test_ids_that_only_the_new_release_counts_are_no_movement_and_no_worsening(tmp_path):
    windowed = Analysis(platform="growthbook", in_progress="include", window="7d")
    old = [night(0, rules_version=1), night(1, "invalid", cause="skew", rules_version=1)]
    new = [night(number, "invalid", cause="rare_event", ids=3000, analysis=windowed) for number in (2, 3)]
    results = make_history(tmp_path).preview([*old, *new])[2:]
    assert [(one.change, one.worsened, one.moved, one.suspect) for one in results] == [
        ("still_broken", False, None, False)
    ] * 2
