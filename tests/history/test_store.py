import json
import math
from dataclasses import replace

import numpy as np
import pytest

from aavalid.history.episodes import episodes
from aavalid.history.health import health
from aavalid.history.store import History
from aavalid.model.catalog import ImportedMetric
from aavalid.model.tracked import Shortfall
from aavalid.stats.summaries import Classic, ClassicTest
from tests.history.nights import SQL, ask, day, make_catalog, make_history, night, remedy


def test_users_can_query_results_and_draws(tmp_path):
    classic = Classic(ClassicTest(0.5, True), ClassicTest(0.001, False), ClassicTest(None, False))
    broken = night(1, "invalid", classic=classic, remedies=(remedy(),), cause="outliers")
    broken.p_values[2] = np.nan
    stored = make_history(tmp_path).store([night(0), broken])

    assert stored.results[1].p_values is broken.p_values
    assert ask(
        tmp_path,
        "select change, broken_since, cause, classic.normality.passed::boolean, remedies[0].settings ->> 'cap', "
        "remedies is null from results order by as_of",
    ) == [("new", None, None, None, None, True), ("regressed", day(1), "outliers", False, "p99", False)]
    draws = ask(tmp_path, "select draw, p_value, difference from draws where as_of = '2026-01-02' order by draw")
    assert [draw for draw, _, _ in draws] == [1, 2, 3, 4, 5]
    assert draws[2][1] is None
    np.testing.assert_allclose(np.array(draws, float)[:, 1:].T, [broken.p_values, broken.differences], rtol=1e-6)
    assert ask(tmp_path, "select count(*) from duckdb_indexes()") == [(0,)]
    assert b"hunter2" not in (tmp_path / "history.duckdb").read_bytes()


def test_the_view_has_every_field_that_doesnt_need_the_catalog_or_python(tmp_path):
    [result] = make_history(tmp_path).store([night(0, "invalid")]).results
    [(text,)] = ask(tmp_path, "select to_json(results) from results")
    row, expected = json.loads(text), result.to_dict()
    left_out = {"key", "observed", "moved", "edits", "acknowledged_until", "worsened_from", "long_run"}
    assert expected.keys() - row.keys() == left_out
    assert {name: row[name] for name in row.keys() & expected.keys()}.items() <= expected.items()


def test_odd_values_come_back_as_they_were(tmp_path):
    name = 'it\'s "odd"; -- [é]'
    history = make_history(tmp_path, {name: {}}, history=tmp_path / "it's new" / "temp.csv")
    given = night(0, metric=name, largest=math.inf, differences=np.full(5, 1e300))
    history.store([given])
    assert history.results([day(0)], [name]) == [
        replace(given, change="new", redefined=False, suspect=False, worsened=False)
    ]


def test_a_rerun_replaces_only_its_own_results_and_their_draws(tmp_path):
    history = make_history(tmp_path, {"m": {}, "other": {}})
    history.store([night(0), night(1, "invalid"), night(1, segment="c=gone"), night(1, metric="other"), night(2)])
    assert history.store([night(1, draws=7)]).results[0].change == "steady"
    assert ask(tmp_path, "select metric, change from results order by as_of, metric") == [
        ("m", "new"),
        ("m", "steady"),
        ("other", "new"),
        ("m", "steady"),
    ]
    assert ask(tmp_path, "select (select count(*) from simulations), (select count(*) from details)") == [(22, 4)]


@pytest.mark.parametrize(
    "rerun", [[night(1, "error")], [night(1, ids=100), night(1, segment="c=a"), night(1, segment="c=b")]]
)
def test_a_failed_or_suspect_rerun_is_reported_and_keeps_the_good_result(tmp_path, rerun):
    history = make_history(tmp_path)
    history.store([night(0), night(1, "invalid", draws=9), night(1, "invalid", segment="c=a")])
    before = ask(tmp_path, "from results order by all"), ask(tmp_path, "from simulations order by all")

    reported = history.store(rerun).results
    partial = {"suspect": True, "shortfall": Shortfall("source", 100, 1000)}
    assert reported == [replace(one, **{"suspect": False} if one.verdict == "error" else partial) for one in rerun]
    assert (ask(tmp_path, "from results order by all"), ask(tmp_path, "from simulations order by all")) == before


def test_a_rerun_mends_an_error_or_a_partial_load(tmp_path):
    history = make_history(tmp_path, {"m": {"splits": ["50/50", "90/10"]}})
    history.store([night(0), night(0, split="90/10"), night(1, "error"), night(2, ids=10), night(3)])
    history.store([night(1, split="90/10"), night(2, split="90/10")])
    dates = [day(number) for number in range(5)]
    assert history.checked(dates) == {("m", day(0))}
    history.store([night(1), night(2)])
    assert history.checked(dates) == {("m", day(0)), ("m", day(1)), ("m", day(2))}


def test_a_trial_sees_history_and_leaves_it_alone(tmp_path):
    history = make_history(tmp_path)
    history.store([night(0), night(1)])
    before = history.home.location.read_bytes()
    assert history.preview([night(1, "invalid")])[0].change == "regressed"
    assert history.home.location.read_bytes() == before


def test_a_snapshot_picks_the_latest_judged_and_last_valid_nights(tmp_path):
    history = make_history(tmp_path, {"m": {}, "rarely": {}})
    assert history.snapshot().series == ()
    history.store([night(0), night(1), night(2, "invalid"), night(3, ids=9), night(4, "error")])
    history.store([night(0, "error", metric="rarely")])

    snapshot = history.snapshot()
    series, rarely = snapshot.series
    assert (snapshot.as_of, rarely.latest.as_of, rarely.judged, rarely.last_valid) == (day(4), day(0), None, None)
    assert (series.latest.as_of, series.judged.as_of, series.last_valid.as_of) == (day(4), day(2), day(1))
    assert series.definition.sql == SQL
    assert series.timeline.as_of.tolist() == [day(number) for number in range(5)]
    assert series.timeline.change.tolist() == ["new", "steady", "regressed", "", ""]
    assert series.timeline.suspect.tolist() == [False, False, False, True, False]
    np.testing.assert_equal(series.timeline.false_positive_rate, [0.05, 0.05, 0.2, 0.05, np.nan])

    past = history.snapshot(day(1)).series[0]
    assert (past.latest.as_of, past.last_valid.as_of, len(past.timeline.verdict)) == (day(1), day(0), 2)
    assert history.snapshot(day(-1)).series == ()


def test_retired_metrics_and_splits_leave_the_snapshot_but_not_history(tmp_path):
    make_history(tmp_path, {"m": {}, "old": {}}).store([night(0), night(0, split="90/10"), night(0, metric="old")])
    history = make_history(tmp_path)
    history.store([night(0), night(1)])
    snapshot = history.snapshot()
    assert [(one.latest.metric, one.latest.split) for one in snapshot.series] == [("m", "50/50")]
    assert snapshot.retired == {"old": day(0)}
    assert [result.change for result in history.results([day(0)], ["old"])] == ["new"]
    assert ask(tmp_path, "select count(*) from results") == [(4,)]
    assert make_history(tmp_path, {"unseen": {}}).snapshot().series == ()


def test_segment_levels_come_and_go(tmp_path):
    history = make_history(tmp_path, {"m": {"segments": "c"}})
    small = night(0, "invalid", segment="c=a", ids=60)
    history.store([night(0), small, night(1), night(1, segment="c=b", ids=60), night(2, "error")])
    assert [one.latest.metric for one in history.snapshot().series] == ["m", "m[c=b]"]
    assert [one.latest.metric for one in make_history(tmp_path).snapshot().series] == ["m"]
    back = history.store([night(3), night(3, "invalid", segment="c=a")]).results[1]
    assert (back.change, back.broken_since) == ("still_broken", day(0))


def test_renamed_from_carries_history_over_for_good(tmp_path):
    make_history(tmp_path).store([night(0), night(0, "invalid", segment="c=a")])
    renamed = make_history(tmp_path, {"new": {"renamed_from": "m", "segments": "c"}})
    assert renamed.checked([day(0)]) == {("new", day(0))}
    assert [one.latest.metric for one in renamed.snapshot().series] == ["new", "new[c=a]"]

    tonight = renamed.store([night(1, "invalid", metric="new"), night(1, metric="new", segment="c=a")]).results
    assert [(result.change, result.redefined) for result in tonight] == [("regressed", False), ("recovered", False)]
    assert ask(tmp_path, "select distinct metric from draws order by all") == [("new",), ("new[c=a]",)]
    assert len(make_history(tmp_path, {"new": {}}).snapshot().series[0].timeline.as_of) == 2


def test_where_both_names_have_a_night_the_new_name_stands(tmp_path):
    make_history(tmp_path, {"m": {}, "new": {}}).store([night(0), night(1), night(1, "invalid", metric="new")])
    snapshot = make_history(tmp_path, {"new": {"renamed_from": "m"}}).snapshot()
    assert (snapshot.series[0].timeline.change.tolist(), snapshot.retired) == (["new", "regressed"], {})


def test_an_acknowledgement_covers_only_the_episode_it_was_written_for(tmp_path):
    make_history(tmp_path).store([night(0, "invalid"), night(0, split="90/10")])
    keys = {"m": {"acknowledged": {"reason": "known", "until": day(9)}}}
    history = make_history(tmp_path, keys)

    current, other_split = history.store([night(1, "invalid"), night(1, "invalid", split="90/10")]).results
    assert [current.is_acknowledged(day(number)) for number in (1, 9, 10)] == [True, True, False]
    assert not other_split.is_acknowledged(day(1))
    later = history.store([night(2), night(3, "invalid")]).results[1]
    assert not later.is_acknowledged(day(3))

    rewritten = make_history(tmp_path, {"m": {"acknowledged": {"reason": "again", "until": day(9)}}})
    assert rewritten.snapshot().series[0].judged.acknowledged_until == day(9)


def test_results_need_a_date_and_must_not_repeat(tmp_path):
    for results in ([night(0), night(0)], [replace(night(0), as_of=None)]):
        with pytest.raises(ValueError, match="needs a date"):
            make_history(tmp_path).store(results)


def test_a_past_snapshot_has_the_catalog_of_its_night(tmp_path):
    then = {"m": {"owner": "ads", "splits": ["50/50", "90/10"]}, "old": {}, "idle": {}}
    make_history(tmp_path, then).store([night(1, "invalid"), night(1, split="90/10"), night(1, metric="old")])
    note = {"reason": "known", "until": day(9)}
    history = make_history(tmp_path, {"new": {"renamed_from": "m", "acknowledged": note}, "later": {}})
    history.store([night(2, "invalid", metric="new"), night(2, metric="later")])

    past = history.snapshot(day(1))
    assert {name: listing.owner for name, listing in past.listings.items()} == {"m": "ads", "old": None, "idle": None}
    assert [(one.latest.metric, one.latest.split) for one in past.series] == [
        ("m", "50/50"),
        ("m", "90/10"),
        ("old", "50/50"),
    ]
    assert (past.series[0].judged.acknowledged_until, past.retired) == (None, {})
    assert history.snapshot(day(2)).series[1].judged.acknowledged_until == day(9)

    history.store([night(number, metric="later") for number in (0, 1)])  # a backfill adds to a night, and no more
    assert [set(history.snapshot(day(n)).listings) for n in (0, 1)] == [{"later"}, {"m", "old", "idle", "later"}]


def test_a_backfill_leaves_the_newest_nights_catalog_as_it_stood(tmp_path):
    note = {"reason": "known", "until": day(9)}
    then = {"m": {"owner": "ads", "acknowledged": note}, "other": {"owner": "ads"}}
    make_history(tmp_path, then).store([night(1, "invalid"), night(1, metric="other")])
    history = make_history(tmp_path, {name: {"owner": "growth"} for name in ("m", "other", "added")})
    history.store([night(1, metric="added"), night(1, metric="other")])

    past = history.snapshot(day(1))
    assert {name: one.owner for name, one in past.listings.items()} == {"m": "ads", "other": "ads", "added": "growth"}
    assert past.listings["m"].acknowledged.reason == "known"


def test_a_metric_that_is_renamed_on_its_platform_keeps_its_history(tmp_path):
    def imported(**ids):
        metrics = {name: ImportedMetric(source="s", column="x", imported_id=own) for name, own in ids.items()}
        return History(make_catalog(tmp_path).model_copy(update={"metrics": metrics}))

    imported(m="fact_1").store([night(0, "invalid")])
    renamed = imported(new="fact_1", other="fact_2")
    tonight = renamed.preview([night(1, "invalid", metric=name) for name in ("new", "other")])
    assert [result.change for result in tonight] == ["still_broken", "new"]


def test_a_snapshot_has_what_the_index_says_of_the_catalog(tmp_path):
    stories = {"m": "viie", "late": "..bv", "down": "evev"}
    verdicts = {"v": "valid", "b": "borderline", "i": "invalid", "e": "error"}
    results = [
        night(number, verdicts[letter], metric=name)
        for name, story in stories.items()
        for number, letter in enumerate(story)
        if letter != "."
    ]
    make_history(tmp_path, {name: {} for name in stories}).store([*results, night(0, metric="down", split="90/10")])
    snapshot = make_history(tmp_path, {"m": {"cap": "p99"}, "late": {}, "down": {}}).snapshot()

    counts = [(one.valid, one.borderline, one.unchecked, one.broken) for one in health(snapshot.series)]
    assert counts == [(1, 0, 1, 0), (1, 0, 0, 1), (0, 1, 1, 1), (2, 0, 0, 1)]
    m, late, _ = snapshot.series
    assert ([(edit.key, edit.now) for edit in m.pending_edits], late.pending_edits) == ([("cap", "p99")], ())
    assert m.timeline.reason.tolist() == ["", "", "", "The query failed."]
    assert [(one.first, one.onset, one.nights, one.recovered) for one in episodes(m.timeline)] == [
        (day(1), "regressed", 2, None)
    ]
    assert {name: [one.split for one in own] for name, own in snapshot.replaced_splits.items()} == {"down": ["90/10"]}


def test_a_failed_rerun_leaves_a_trace_until_one_succeeds(tmp_path):
    history = make_history(tmp_path)
    for result, reason in [(night(0), None), (night(0, "error"), "The query failed."), (night(0), None)]:
        history.store([result])
        [series] = history.snapshot().series
        assert (series.latest.verdict, series.failed_rerun and series.failed_rerun.reason) == ("valid", reason)


def test_keep_draws_days_drops_old_draws_and_the_file_stops_growing(tmp_path):
    history, sizes = make_history(tmp_path, keep_draws_days=2), []
    for number in range(12):
        history.store([night(number, draws=250_000)])
        sizes.append(history.home.location.stat().st_size)
    assert max(sizes[6:]) - max(sizes[:6]) < 250_000 * 8  # six more nights add less than the draws of one
    history.store([night(0).dated(day(-1))])
    assert ask(tmp_path, "select distinct as_of from draws order by 1") == [(day(10),), (day(11),)]
    assert ask(tmp_path, "select count(*) from results") == [(13,)]
