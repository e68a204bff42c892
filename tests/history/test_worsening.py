"""Each story gives its nights' false-positive rates and causes, and the nights that are `worsened`."""

from dataclasses import replace

import pytest

from aavalid.messages.wording import sentence
from aavalid.model.analysis import Analysis
from aavalid.model.results import Rates
from tests.history.nights import ask, day, make_history, night, rated

STORIES = {
    "an error that doubles is news once": ([0.10, 0.11, 0.30, 0.31, 0.29], [2]),
    "and again when it doubles again": ([0.10, 0.20, 0.25, 0.50], [1, 3]),
    "a little short of double is not": ([0.10, 0.145, 0.148], []),
    "a slow rise is caught": ([0.10, 0.11, 0.12, 0.13, 0.14, 0.155, 0.17, 0.18, 0.19], [5]),
    "going back and forth is not news again": ([0.10, 0.30, 0.10, 0.30, 0.10, 0.30], [1]),
    "but a rise after a quiet week is": ([0.10, 0.30, *[0.10] * 7, 0.30], [1, 9]),
    "hovering at the limit is no doubling": ([0.08, *[0.064] * 8, 0.085], []),
    "an episode that ends takes its baseline with it": ([0.10, 0.05, 0.30], []),
    "an error night is passed over": ([0.10, "error", 0.30], [2]),
    "a metric that can no longer be tested": ([0.10, "untestable", "untestable"], [1]),
    "a new cause": ([(0.1, "skew"), (0.1, "rare_event"), (0.1, "rare_event"), (0.1, "skew"), (0.1, "rare_event")], [1]),
    "a new cause moves the baseline": ([(0.10, "skew"), (0.15, "outliers"), (0.18, "outliers")], [1]),
    "skew or outliers, on much the same data": ([(0.10, "skew"), (0.11, "outliers")], []),
    "the skew that an outlier leaves behind": ([(0.3, "outliers"), (0.1, "skew")], []),
    "a cause that was not looked for or not found": ([(0.1, None), (0.1, "outliers"), (0.1, "unknown")], []),
}


def told(number, metric, entry):
    if isinstance(entry, str):
        return night(number, entry, metric=metric)
    rate, cause = entry if isinstance(entry, tuple) else (entry, None)
    verdict = "valid" if rate < 0.0625 else "borderline" if rate < 0.075 else "invalid"
    return night(number, verdict, metric=metric, cause=cause, largest=1000 * rate, **rated(rate))


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("worsening")
    nights = [told(number, name, entry) for name, (story, _) in STORIES.items() for number, entry in enumerate(story)]
    results = make_history(folder, {name: {} for name in STORIES}).store(nights).results
    return {name: [result for result in results if result.metric == name] for name in STORIES}, folder


@pytest.mark.parametrize("name", STORIES)
def test_which_nights_are_worsened(stored, name):
    results = stored[0][name]
    assert [number for number, result in enumerate(results) if result.worsened] == STORIES[name][1]
    assert all(result.is_flagged and result.change == "still_broken" for result in results if result.worsened)


def test_users_sql_finds_the_same_nights(stored):
    found = ask(stored[1], "select metric, as_of from results where worsened")
    assert set(found) == {(name, day(number)) for name, (_, nights) in STORIES.items() for number in nights}


def test_the_sentence_compares_with_the_night_that_it_is_worse_than(stored):
    doubled, new_cause = stored[0]["an error that doubles is news once"][2], stored[0]["a new cause"][1]
    assert f"at least doubled since {day(0)}, when it had 10% false positives." in sentence(doubled)
    assert f"Since {day(0)}, the largest value rose from 100 to 300." in sentence(doubled)
    assert f"this cause is new: on {day(0)}, the cause was skew." in sentence(new_cause)


def test_an_outlier_is_a_new_cause_where_the_data_moved_though_the_error_did_not(tmp_path):
    def wild(verdict, metric):
        result = night(1, verdict, metric=metric, cause="outliers")
        return replace(result, evidence=replace(night(0).evidence, skewness=30.0))

    earlier = [night(0, "invalid", cause="skew"), night(0, "untestable", metric="tiny", cause="unknown")]
    history = make_history(tmp_path, {"m": {}, "tiny": {}})
    results = history.preview([*earlier, wild("invalid", "m"), wild("untestable", "tiny")])
    assert [result.worsened for result in results[2:]] == [True, False]


def test_few_simulations_are_too_noisy_to_show_a_doubling(tmp_path):
    nights = [
        night(number, "invalid", **rated(rate) | {"simulations": 300}) for number, rate in enumerate([0.12, 0.21])
    ]
    assert not make_history(tmp_path).preview(nights)[1].worsened


def test_under_a_cautious_rule_the_error_is_the_plain_tests(tmp_path):
    def dead(number, distance):
        plain = Rates(verdict="invalid", failure="non_uniform", ks_distance=distance, **rated(0.04))
        analysis = Analysis(inference="sequential", promise="at_most_alpha")
        return night(number, "invalid", failure="non_uniform", plain_test=plain, analysis=analysis, **rated(0))

    results = make_history(tmp_path).preview([dead(0, 0.12), dead(1, 0.15), dead(2, 0.4)])
    assert [result.worsened for result in results] == [False, False, True]
