"""Sentences fit the kind of result, and name no small group of people."""

import json
import re

import numpy as np
import pytest

import aavalid
from aavalid.messages import wording
from aavalid.messages.formats import percent
from aavalid.messages.remedies import advice, remedy_cost
from aavalid.model.results import Result


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_small_levels_are_counted_and_never_named(rng):
    levels = ["large"] * 2_000 + ["ada@example.com"] + ["bob@example.com"] * 29
    results = aavalid.validate({"x": rng.normal(9, 1, len(levels)), "who": levels}, "x", segments="who")
    assert [result.unchecked_segments for result in results] == [2, None]
    assert "2 segment levels with under 30 IDs" in str(results[0])
    assert "example" not in json.dumps([[each.to_dict(), str(each), each._repr_html_()] for each in results])
    stored_by_the_first_release = results[0].to_dict() | {"unchecked_segments": ["who=ada", "who=bob", "who=eve"]}
    assert Result.from_dict(stored_by_the_first_release).unchecked_segments == 3


def test_ten_stores_are_ten(rng):
    stores = np.repeat(np.arange(10), [20, 20, 25, 25, 30, 30, 35, 40, 45, 55])
    frame = {"store": stores, "x": rng.normal(50, 5, 10)[stores] + rng.normal(0, 5, len(stores))}
    (result,) = aavalid.validate(frame, "x", id="store", per="event", test="cluster_robust")
    assert round(result.evidence.effective_clusters) == 9
    assert wording.explanation(result) == "There are too few units to randomise: only 10."


@pytest.mark.parametrize(
    ("frame", "keys", "reason"),
    [
        ({"x": np.arange(200.0)}, {"split": "1/1"}, "an arm has under two IDs"),
        ({"x": np.arange(2_000) < 3}, {"effect": "relative"}, "control's level is zero"),
        ({"x": np.arange(2_000) < 3}, {"split": "10/10"}, "neither arm varies"),
        ({"x": np.arange(90.0)}, {"platform": "posthog"}, "PostHog shows no result until each arm has 50 IDs"),
        (
            {"x": np.arange(900) < 12},
            {"platform": "posthog"},
            "PostHog shows no result until each arm has 5 conversions",
        ),
        (
            {"a": np.arange(500.0), "b": np.arange(500) < 4},
            {"numerator": "a", "denominator": "b"},
            "an arm's denominator is zero",
        ),
    ],
)
def test_an_untestable_metric_gets_the_one_reason_that_applies(frame, keys, reason):
    (result,) = aavalid.validate(frame, **keys, diagnose=False, simulations=1_000)
    assert result.verdict == "untestable"
    assert re.fullmatch(
        rf"[\d.]+% of A/A tests have no p-value, because {reason}|{reason}, and .* fall short", result.reason
    )


def test_a_result_leads_with_three_short_lines(rng):
    values = np.append(rng.gamma(2, 10, 3_000), 1e5)
    (result,) = aavalid.validate({"x": values})
    what, why, do = wording.headline(result), wording.explanation(result), advice(result)
    assert str(result) == f"{what} {why} {do}"
    assert max(len(line.split()) for line in (what, why, do)) <= 30
    assert "(" not in str(result)
    assert what.startswith("x at 50/50 costs power")
    cap = result.remedies[0]
    assert cap.capped_share == pytest.approx(np.mean(values > np.percentile(values, float(cap.settings["cap"][1:]))))
    assert f"all in the top {percent(cap.capped_share)} of IDs reads as 0%" in remedy_cost(cap)


def test_a_bayesian_result_says_why_a_tenth_is_expected_and_a_quantile_gives_its_value(rng):
    values = rng.lognormal(3, 0.5, 3_000)
    (result,) = aavalid.validate({"x": values}, platform="posthog", diagnose=False)
    assert "chance to win is above 95% or below 5%" in wording.expected_text(result)
    assert "10% of A/A tests" in wording.expected_text(result)
    (result,) = aavalid.validate({"x": values}, quantile=0.9, diagnose=False)
    assert result.evidence.quantile_value == pytest.approx(np.quantile(values, 0.9), rel=0.005)


def test_too_few_ids_beyond_a_quantile_is_said_once(rng):
    (result,) = aavalid.validate({"x": rng.normal(9, 1, 100)}, quantile=0.99, platform="growthbook")
    assert (result.verdict, result.cause) == ("untestable", "rare_event")
    assert str(result).count("beyond the quantile") == 1


def test_a_cap_is_not_said_to_be_more_ids_than_the_data_has(rng):
    (result,) = aavalid.validate({"x": np.append(rng.gamma(2, 10, 1_000), 1e5)}, size=1_500)
    assert (list(result.remedies[0].settings), result.remedies[0].extrapolated) == (["cap"], True)
    assert advice(result).endswith("The data has fewer IDs than the experiment, so the estimate is optimistic.")


def test_a_remedy_that_fixes_one_of_two_treatments_does_not_leave_its_own_series_broken(rng):
    frame = {"x": rng.lognormal(0, 1.5, 2_000)}
    results = aavalid.validate(frame, split="80/19/1", remedies={"allow": "transform"})
    assert advice(results[0]).endswith("But it leaves another arm of 80/19/1 broken.")


def test_a_remedy_that_replaces_another_split_names_it(rng):
    frame = {"x": np.append(rng.lognormal(0, 1.5, 2_000), 1e5)}
    even, uneven = aavalid.validate(frame, split=["50/50", "95/5"], remedies={"allow": ["cap", "split"]})
    assert even.remedies[0].replaced_splits == {"95/5": "5/5"}
    assert "with 5/5 in place of 95/5." in advice(even)
    assert "with 50/50." in advice(uneven)
