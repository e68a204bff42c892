"""A metric's own verdict is apart from its settings' fault, and a cautious rule can't hide a dead metric."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import aavalid
from aavalid.messages import wording
from aavalid.messages.results_json import results_json
from aavalid.model.findings import findings
from aavalid.model.results import RULES_VERSION, Result
from benchmarks import regressions
from benchmarks.generated import healthy_events
from tests.analysis.test_looks import plain_looks

EVENTS = {"id": "id", "event_time": "time", "aggregate": "sum"}
PEEKING = EVENTS | {"platform": "growthbook", "looks": "daily"}


@pytest.fixture(scope="module")
def orders():
    frame = pd.DataFrame(healthy_events(np.random.default_rng(0), 3_000, days=7))
    return frame.assign(root=np.sqrt(frame.x), whale=frame.x.where(frame.index > 0, 2e4))


@pytest.fixture(scope="module")
def peeked(orders):
    return {result.metric: result for result in aavalid.validate(orders, ["x", "root", "whale"], **PEEKING)}


def test_the_last_look_has_the_rate_that_brute_force_gives(orders):
    (result,) = aavalid.validate(orders, "x", **EVENTS, looks="daily", split="90/10", diagnose=False)
    expected = plain_looks(orders, 4_000, 0.1)
    significant = expected.pvalue[:, -1] < 0.05
    assert result.last_look.false_positive_rate == pytest.approx(significant.mean(), abs=0.012)
    assert result.last_look.lower_rate == pytest.approx(
        np.mean(significant & (expected.statistic[:, -1] < 0)), abs=0.01
    )
    assert result.false_positive_rate > 3 * result.last_look.false_positive_rate


def test_peeking_is_the_settings_fault_and_an_outlier_the_metrics(peeked):
    sound, whale = peeked["x"], peeked["whale"]
    assert (sound.verdict, sound.metric_verdict, sound.cause) == ("invalid", "valid", "peeking")
    assert (whale.verdict, whale.metric_verdict, whale.cause) == ("invalid", "invalid", "outliers")
    assert (sound.without_peeking().cause, sound.without_peeking().remedies) == (None, None)
    assert "is valid: with no peeking" in wording.headline(sound.without_peeking())
    assert "Apart from peeking it is invalid" in str(whale)


def test_a_metrics_own_remedy_mends_its_verdict_and_the_whole_one_mends_both(orders, peeked):
    own, whole = peeked["whale"].without_peeking().remedies[0], peeked["whale"].remedies[0]
    assert (own.settings.keys(), whole.settings) == ({"cap"}, own.settings | {"inference": "sequential"})
    now = peeked["whale"].without_peeking().sensitivity.detectable_lift
    assert own.detectable_lift_change == (now and pytest.approx(own.detectable_lift / now - 1))
    alone, both = (
        aavalid.validate(orders, "whale", **PEEKING | remedy.settings, seed=1, diagnose=False)[0]
        for remedy in (own, whole)
    )
    assert (alone.verdict, alone.metric_verdict, both.verdict) == ("invalid", "valid", "valid")
    assert alone.last_look.false_positive_rate == pytest.approx(own.false_positive_rate, abs=0.02)


def test_peeking_is_one_finding_even_from_stored_results(peeked):
    stored = [Result.from_dict(json.loads(json.dumps(result.to_dict()))) for result in peeked.values()]
    (finding,) = findings(stored)
    assert (finding.settings, finding.metrics) == ({"inference": "sequential"}, ("root", "x"))
    assert finding.affected == ("root", "whale", "x")
    changes = [peeked[name].remedies[0].detectable_lift_change for name in finding.metrics]
    assert finding.detectable_lift_change == pytest.approx(np.median(changes))
    (entry,) = json.loads(results_json(stored))["findings"]
    assert entry["metrics"] == ["root", "x"]
    assert "Use a sequential test, under `defaults`: that fixes 2 metrics" in entry["summary"]


def test_a_finding_names_the_rule_even_if_every_metric_has_a_fault_of_its_own(peeked):
    (finding,) = findings([peeked["whale"]])
    assert (finding.settings, finding.metrics) == ({"inference": "sequential"}, ())


def test_with_no_diagnosis_the_finding_is_to_look_once(peeked):
    (finding,) = findings(replace(result, cause=None, remedies=None) for result in peeked.values())
    assert (finding.settings, finding.metrics) == ({"looks": None}, ("root", "x"))


@pytest.mark.parametrize(("late", "settings", "fixed"), [(1, {}, 7), (5, {"first_look": 4}, 8)])
def test_a_finding_delays_the_first_look_only_if_many_metrics_need_it(peeked, late, settings, fixed):
    sound = peeked["x"]
    delayed = (replace(sound.remedies[0], settings={"inference": "sequential", "first_look": 4}),)
    results = [
        replace(sound, key=replace(sound.key, metric=f"m{n}"), remedies=delayed if n < late else sound.remedies)
        for n in range(8)
    ]
    (finding,) = findings(results)
    assert (finding.settings, len(finding.metrics)) == ({"inference": "sequential"} | settings, fixed)


@pytest.mark.parametrize("keys", [{"platform": "eppo"}, {"inference": "group_sequential", "looks": "daily"}], ids=str)
def test_a_cautious_rule_does_not_hide_a_dead_metric(orders, keys):
    sound, whale = aavalid.validate(orders, ["x", "whale"], **EVENTS, **keys)
    assert (sound.verdict, sound.plain_test.verdict, findings([sound, whale])) == ("valid", "valid", [])
    assert (whale.verdict, whale.failure, whale.cause) == ("invalid", "conservative", "outliers")
    assert (whale.promise_verdict, whale.rules_version) == ("valid", RULES_VERSION)
    assert "cap" in whale.remedies[0].settings
    assert whale.remedies[0].detectable_lift == pytest.approx(sound.sensitivity.detectable_lift, rel=0.1)
    assert "costs power: with a plain test" in wording.headline(whale)
    assert "false positives" not in wording.advice(whale)


def test_the_plain_tests_other_failures_do_not_count():
    values = np.random.default_rng(0).lognormal(0, 1.2, 2_000)
    (result,) = aavalid.validate({"x": values}, split="90/10", inference="sequential")
    assert (result.verdict, result.plain_test.verdict, result.plain_test.failure) == ("valid", "invalid", "lopsided")
    masks = np.random.default_rng(1).random((3_000, len(values))) < 0.1
    p_values = [stats.ttest_ind(values[mask], values[~mask], equal_var=False).pvalue for mask in masks]
    assert result.plain_test.false_positive_rate == pytest.approx(np.mean(np.less(p_values, 0.05)), abs=0.015)


def test_an_outlier_that_puts_a_metric_under_the_platforms_minimum_is_named_and_remedied():
    values = np.append(np.random.default_rng(0).gamma(2, 0.05, 3_000), -1e4)
    (result,) = aavalid.validate({"x": values}, platform="growthbook", min_total=145)
    assert (result.verdict, result.cause) == ("untestable", "outliers")
    assert result.reason.startswith("GrowthBook shows no result until one arm's total reaches 145 and neither is zero")
    assert "lower_cap" in result.remedies[0].settings


def test_a_dominant_id_is_named_even_where_the_rest_is_too_skewed():
    values = np.random.default_rng(0).lognormal(0, 1.5, 600)
    before, after = (
        aavalid.validate({"x": each}, split="90/10")[0] for each in (values, np.append(values, 4 * values.max()))
    )
    assert (before.verdict, before.cause, after.cause) == ("invalid", "skew", "outliers")


def test_the_end_of_a_long_tail_is_skew_though_two_ids_hold_most_of_the_variance():
    values = np.random.default_rng(0).gamma(0.05, 200, 1_600)
    values = np.append(values, [2.8 * values.max()] * 2)
    (result,) = aavalid.validate({"x": values}, split="95/5")
    assert (sum(result.evidence.top_variance_shares[:2]) > 0.75, result.cause) == (True, "skew")


def test_planted_regressions_are_flagged_with_their_cause():
    """The quick form of benchmarks/regressions.py, on a week of real orders."""
    week = regressions.groceries(days=7)[["id", "time", "sales_value"]].rename(columns={"sales_value": "x"})
    analyses = [{"platform": "growthbook", "looks": "daily"}, {"platform": "eppo"}]
    found = [*regressions.measure(week, analyses, np.random.default_rng(0), lambda keys: "looks" not in keys)]
    assert [each for each in found if regressions.is_fault(each[-1])] == []
    assert sum(outcome == "flagged" for *_, outcome in found) >= 7
