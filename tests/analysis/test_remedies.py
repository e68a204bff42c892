"""Remedies last, can be applied, expose nobody new, say what they cost, and serve the whole metric."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import aavalid
from aavalid.analysis.checks import analyse
from aavalid.analysis.diagnosis.other_data import REACH, STRETCH, at_size, with_heavier_tail, with_longer_tail
from aavalid.analysis.prepared import PreparedMetric
from aavalid.errors import SettingsError
from aavalid.messages.remedies import remedy_cost
from aavalid.model.metric_data import Activity, Events, MetricData
from aavalid.model.platforms import PLATFORMS
from aavalid.model.remedies import kinds_of
from aavalid.model.results import Result
from aavalid.model.settings import MetricSettings
from aavalid.stats.progress import progress

SKEWED = {"x": np.random.default_rng(0).lognormal(0, 1.2, 2_000)}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def ramp():
    return aavalid.validate(SKEWED, split="95/5", remedies={"count": 20})[0]


def allowing(*kinds, **keys):
    return {"remedies": {"allow": kinds, "count": 20, **keys}}


def verdicts(frame, **settings):
    return [result.verdict for result in aavalid.validate(frame, "x", **settings | {"diagnose": False, "seed": 1})]


def test_a_remedy_that_one_more_extreme_id_would_break_ranks_last_and_says_so():
    (result,) = aavalid.validate(SKEWED, split="90/10", **allowing("test", "transform"))
    logs, corrected = result.remedies
    assert (corrected.settings, corrected.lasts, logs.lasts) == ({"test": "skew_corrected"}, False, True)
    assert "may not last" in remedy_cost(corrected)
    assert "may not last" not in remedy_cost(logs)
    worse = {"x": np.append(SKEWED["x"], REACH * SKEWED["x"].max())}
    assert verdicts(worse, split="90/10", **corrected.settings) == ["invalid"]
    assert verdicts(worse, split="90/10", **logs.settings) != ["invalid"]


def test_a_heavier_tail_has_one_more_id_and_moves_a_percentile_cap():
    values = SKEWED["x"]
    worse = with_heavier_tail(PreparedMetric.of(MetricData(values), MetricSettings(column="x", cap="p99")))
    mean, raw = values.mean(), worse.rows.raw.values
    assert (worse.ids, raw[-1]) == (2_001, pytest.approx(mean + REACH * (values.max() - mean)))
    assert raw[:1_970].tolist() == np.sort(values)[:1_970].tolist()
    assert worse.observed.values.max() == pytest.approx(mean + STRETCH * (np.quantile(values, 0.99) - mean), rel=0.05)


def test_a_heavier_tail_grows_from_look_to_look_and_has_a_refund_where_the_data_has_any():
    rows, days, so_far = np.array([0, 1, 1, 2, 3]), np.array([0, 0, 1, 1, 0], np.int32), np.array([-1.0, 4, 9, 0, -8])
    activity = Activity(rows, days, so_far, date(2024, 1, 1), 2)
    data = MetricData(np.array([-1.0, 9, 0, -8]), activity=activity)  # The mean is 0.
    worse = with_heavier_tail(PreparedMetric.of(data, MetricSettings(column="x", looks="daily"))).measurements
    first = worse.known(0)
    assert sorted(worse.raw.values) == [-9, -8, -1, 0, 9, 9 * REACH]
    assert sorted(first.values[first.counts > 0]) == [-9, -8, -1, 4, 4 * REACH]


def test_the_earlier_first_remedy_stays_first_while_it_works_and_is_allowed(rng):
    values = np.append(rng.gamma(2, 10, 3_000), 1e5)

    def first(values, earlier=None, **keys):
        settings = MetricSettings(column="x", **keys)
        return analyse("x", MetricData(values), settings, earlier=earlier and {result.key: [earlier]})[0]

    result = first(values)
    usual = result.remedies[0]
    tighter = replace(usual, description="cap at p98", settings={"cap": "p98"}, false_positive_rate=0.5)
    kept = first(values, tighter).remedies
    assert (kept[0].settings, kept[1:]) == ({"cap": "p98"}, result.remedies)
    assert kept[0].false_positive_rate == pytest.approx(0.05, abs=0.01)
    assert first(values, replace(usual, settings={"cap": "p99.999"})).remedies[0] == usual
    assert first(values, replace(usual, settings={"covariates": ["gone"]})).remedies[0] == usual
    assert first(values, tighter, **allowing("transform")).remedies[0].settings == {"transform": "log1p"}


def test_earlier_remedies_are_proved_again_in_place_of_a_search_unless_one_fails(rng):
    def night(values, earlier=()):
        before = progress.replicates
        settings = MetricSettings(column="x", splits="90/10")
        (result,) = analyse("x", MetricData(values), settings, earlier=earlier and {earlier.key: earlier.remedies})
        return result, progress.replicates - before

    values = rng.lognormal(0, 1.5, 3_000)
    searched, searching = night(values)
    proved, proving = night(values, searched)
    assert len(searched.remedies) >= 2
    assert proved.remedies == searched.remedies
    assert proving < searching

    useless = replace(searched.remedies[1], description="cap at p99.999", settings={"cap": "p99.999"})
    stale = replace(searched, remedies=(searched.remedies[0], useless))
    assert night(values, stale)[0].remedies == searched.remedies


@pytest.mark.parametrize(("then", "now"), [(["95/5"], ["95/5", "50/50"]), (["95/5", "50/50"], ["95/5"])])
def test_an_earlier_remedy_does_not_undo_an_edit_of_the_splits(then, now):
    def night(splits, earlier=None):
        settings = MetricSettings(column="x", splits=splits, **allowing("split"))
        return analyse("x", MetricData(SKEWED["x"]), settings, earlier=earlier and {earlier.key: earlier.remedies})[0]

    assert night(now, night(then)).remedies == night(now).remedies != ()


def test_only_allowed_kinds_are_offered_and_otherwise_what_would_work_is_named(ramp):
    assert {"cap", "split", "size", "ranks"} <= {kind for each in ramp.remedies for kind in kinds_of(each.settings)}
    (result,) = aavalid.validate(SKEWED, split="95/5", **allowing("covariates"))
    assert result.remedies == ()
    assert [each.settings for each in result.ruled_out_remedies] == [each.settings for each in ramp.remedies]
    assert f"It would work to {ramp.remedies[0].description}, but" in str(result)
    assert "`remedies.allow` leaves out cap and test" in str(result)
    assert Result.from_dict(result.to_dict()).ruled_out_remedies == result.ruled_out_remedies
    with pytest.raises(SettingsError, match="did you mean cap"):
        aavalid.validate(SKEWED, **allowing("caps"))


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_platform_applies_only_what_it_runs(platform):
    settings = MetricSettings(column="x", per="event", test="cluster_robust", platform=platform)
    for changes in [{"test": name} for name in ("skew_corrected", "jackknife", "mann_whitney", "mood")]:
        assert "doesn't run" in settings.rules_out(changes)
    assert settings.rules_out({"inference": "group_sequential"})
    assert settings.rules_out({"assignment": "balanced"})
    assert bool(settings.rules_out({"inference": "sequential"})) == (platform == "statsig")
    assert settings.rules_out({"test": settings.default_test, "cap": "p99"}) is None


def test_statsig_is_told_to_look_once_where_others_get_a_sequential_test(rng):
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 7, 6_000), "D")
    frame = {"id": rng.integers(0, 2_000, 6_000), "at": times, "x": rng.gamma(4, 5, 6_000)}
    keys = {"id": "id", "event_time": "at", "aggregate": "sum", "looks": "daily"}
    offered = {
        platform: [each.settings for each in aavalid.validate(frame, "x", **keys, platform=platform)[0].remedies]
        for platform in (None, "posthog", "statsig")
    }
    sequential, once = {"inference": "sequential"}, {"first_look": 7}
    assert offered == {
        None: [{"inference": "group_sequential"}, sequential, once],
        "posthog": [sequential, once],
        "statsig": [once],
    }


def test_a_ramp_is_evened_without_new_exposure_first(ramp):
    small, even = (each for each in ramp.remedies if "split" in each.settings)
    assert (small.settings, small.exposure_change, small.traffic_change) == ({"split": "5/5"}, None, -0.9)
    assert (even.settings, even.exposure_change, even.traffic_change) == ({"split": "50/50"}, 9, None)
    assert "exposes 10 times as many IDs" in remedy_cost(even)
    assert "a change of plan, since 95/5 is no longer checked" in remedy_cost(small)
    (larger,) = (each for each in ramp.remedies if "size" in each.settings)
    assert f"needs {larger.settings['size'] // 2_000} times the traffic" in remedy_cost(larger)


@pytest.mark.parametrize(
    ("keys", "offered"),
    [
        ({"split": "95/5", "size": 1_600}, [{"split": "5/5", "size": 160}, {"split": "50/50"}]),
        ({"split": "5/95"}, [{"split": "50/50"}]),
        ({"split": "90/5/5"}, [{"split": "5/5/5"}, {"split": "33.33/33.33/33.33"}]),
    ],
)
def test_other_uneven_splits(keys, offered):
    remedies = aavalid.validate(SKEWED, **keys, **allowing("split"))[0].remedies
    assert [each.settings for each in remedies] == offered
    assert (remedies[0].exposure_change or 0) <= 0


def test_a_size_advised_for_a_quantile_is_valid_on_fresh_data_of_that_size(rng):
    (result,) = aavalid.validate({"x": rng.lognormal(5, 0.8, 300)}, quantile=0.99)
    size = result.remedies[0].settings["size"]
    assert verdicts({"x": rng.lognormal(5, 0.8, 1_000)}, quantile=0.99) != ["valid"]
    for fresh in (size, result.safe_range.valid_from):
        assert verdicts({"x": rng.lognormal(5, 0.8, fresh)}, quantile=0.99) == ["valid"]


def test_a_larger_population_keeps_the_distribution_and_only_its_real_ties(rng):
    values = np.r_[np.zeros(100), rng.lognormal(size=200)]
    metric = PreparedMetric.of(MetricData(values), MetricSettings(column="x", quantile=0.9))
    larger = at_size(metric, 3_000).rows.raw.values
    assert ((larger == 0).sum(), len(np.unique(larger))) == (1_000, 2_001)
    assert stats.ks_2samp(values, larger).statistic <= 1 / 300


def test_a_larger_population_of_events_keeps_each_ids_events_together(rng):
    rows = np.repeat(np.arange(50), 1 + np.arange(50) % 3)
    values = 100.0 * rows + rng.random(len(rows))
    data = MetricData(np.bincount(rows, values), np.bincount(rows).astype(float), events=Events(rows, values))
    larger = at_size(PreparedMetric.of(data, MetricSettings(column="x", per="event", quantile=0.9)), 200).rows
    by_id = pd.Series(larger.events.values).groupby(larger.events.rows)
    assert (by_id.size().tolist(), len(np.unique(larger.events.values))) == (larger.raw.denominators.tolist(), 4 * 99)
    assert (by_id.max() - by_id.min()).max() < 101


@pytest.mark.parametrize("sign", [1, -1])
def test_copies_of_a_pareto_tail_reach_about_as_far_as_a_population_of_that_size(sign):
    def population(size):
        return stats.pareto(2).isf(np.arange(1, size + 1) / (size + 1))

    metric = PreparedMetric.of(MetricData(sign * population(2_000)), MetricSettings(column="x"))
    longer = with_longer_tail(metric.copied(50), 50)
    assert (longer.ids, (np.diff(longer.rows.raw.values) > 0).all()) == (100_000, True)
    assert np.abs(longer.rows.raw.values).max() == pytest.approx(population(100_000).max(), rel=0.15)


def test_a_cap_on_refunds_says_how_much_of_them_it_removes(rng):
    values = -np.r_[np.zeros(1_900), rng.gamma(2, 15, 99), 4_000]
    remedy = aavalid.validate({"x": values}, **allowing("cap"))[0].remedies[0]
    cap = np.percentile(values[values != 0], float(remedy.settings["lower_cap"][1:]))
    removed = 1 - np.maximum(values, cap).sum() / values.sum()
    assert remedy.removed_negative_share == pytest.approx(removed)
    assert f"cap removes {removed:.0%} of the refunds" in remedy_cost(remedy)
    assert "adds" not in remedy_cost(remedy)
    assert removed > 0.5
    assert not remedy.changes_question  # Nearly all of that is the one outlier that the cause names.


@pytest.mark.parametrize(("max_removed", "changes_question"), [(0.25, False), (0.1, True)])
def test_a_cap_says_what_it_hides_and_changes_the_question_past_max_removed(max_removed, changes_question):
    (result,) = aavalid.validate(SKEWED, split="90/10", **allowing("cap", "ranks", max_removed=max_removed))
    (cap,) = (each for each in result.remedies if "cap" in each.settings and each.lasts)
    assert 0.1 < cap.removed_share < 0.25
    assert cap.changes_question == changes_question == ("changes the question" in remedy_cost(cap))
    control, treated = np.tile(SKEWED["x"], 9), 1.2 * SKEWED["x"]
    bound = np.percentile(np.append(control, treated), float(cap.settings["cap"][1:]))
    seen = np.minimum(treated, bound).mean() / np.minimum(control, bound).mean() - 1
    assert cap.hidden_lift_share == pytest.approx(1 - seen / 0.2, abs=0.005)
    assert f"a true change of 20% reads as {seen:.0%}" in remedy_cost(cap)


def test_the_first_remedy_fixes_every_split_and_segment(rng):
    frame = SKEWED | {"plan": rng.choice(["a", "b"], 2_000)}
    keys = {"split": ["50/50", "90/10", "95/5"], "segments": "plan", **allowing("split", "transform")}
    results = aavalid.validate(frame, "x", **keys)
    failing = [result for result in results if result.cause]
    assert len(failing) == 6
    for result in failing:
        assert result.remedies[0].settings == {"split": ["50/50", "10/10", "5/5"]}
        assert (result.remedies[0].leaves_broken, len(result.remedies[0].replaced_splits)) == ((), 2)


def test_a_remedy_names_what_it_leaves_broken(rng):
    """With logs, each series here is far from a limit. Near one, two simulations may fairly disagree."""
    frame = SKEWED | {"plan": rng.choice(["a", "b"], 2_000)}
    keys = {"split": ["50/50", "80/20", "99/1"], "segments": "plan", **allowing("transform")}
    (logs,) = next(result for result in aavalid.validate(frame, "x", **keys) if result.cause).remedies
    again = aavalid.validate(frame, "x", **keys | logs.settings, diagnose=False)
    left = [(one.segment, one.split) for one in again if one.verdict != "valid"]
    assert left == [(None, "99/1"), ("plan=a", "99/1"), ("plan=b", "99/1")]
    assert logs.leaves_broken == ("99/1", "plan=a at 99/1", "plan=b at 99/1")
    assert f"it leaves {logs.leaves_broken[0]}" in remedy_cost(logs)


def test_few_unequal_clusters_get_the_jackknife_wherever_it_is_valid(rng):
    offered = set()
    for _ in range(5):
        ids = np.repeat(np.arange(30), np.ceil(rng.lognormal(3, 0.8, 30)).astype(int))
        frame = {"id": ids, "x": rng.normal(50, 5, 30)[ids] + rng.normal(0, 5, len(ids))}
        tests = {test: {"column": "x", "test": test} for test in ("jackknife", "cluster_robust", "delta")}
        jackknife, *others = aavalid.validate(frame, tests, id="id", per="event")
        for result in (result for result in others if result.cause):
            count = [each.settings for each in result.remedies].count({"test": "jackknife"})
            if jackknife.verdict != "valid":
                assert count == 0
            elif jackknife.rate_interval == pytest.approx((0.05, 0.05), abs=0.01):  # Not at the edge of valid
                assert (result.cause, count) == ("few_clusters", 1)
                offered.add(result.metric)
    assert offered == {"cluster_robust", "delta"}
