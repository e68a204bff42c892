"""Relative lifts, looks and decision rules, through whole simulations."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import aavalid
from benchmarks.generated import healthy_events
from tests.stats.fits import RISK

EVENTS = {"id": "id", "event_time": "time", "aggregate": "sum"}


@pytest.fixture(scope="module")
def orders():
    return pd.DataFrame(healthy_events(np.random.default_rng(0), 3_000, days=14))


def check(frame, **keys):
    (result,) = aavalid.validate(frame, "x", **EVENTS | {"diagnose": False} | keys)
    return result


def plain_looks(frame, replicates, treated, enrolled=1.0, factor=1.0):
    """Welch's t as (replicate, look), from each day's totals so far."""
    rng, day = np.random.default_rng(1), (frame.time.dt.floor("D") - frame.time.min().floor("D")).dt.days
    totals = frame.pivot_table("x", "id", day, "sum").reindex(columns=range(day.max() + 1))
    entered, so_far = totals.notna().cummax(axis=1).to_numpy(float), totals.fillna(0).cumsum(axis=1).to_numpy()
    coins, arms = rng.random((replicates, len(totals))) / enrolled, []
    for arm, scale in [(coins < treated, factor), ((coins >= treated) & (coins < 1), 1)]:
        size, total, squares = (arm @ column for column in (entered, so_far, so_far**2))
        arms += [scale * total / size, scale * np.sqrt((squares - total**2 / size) / (size - 1)), size]
    return stats.ttest_ind_from_stats(*arms, equal_var=False)


@pytest.mark.parametrize(("split", "treated", "enrolled"), [("50/50", 0.5, 1), ("40/10", 0.2, 0.5)])
def test_each_id_keeps_its_coin_from_look_to_look(orders, split, treated, enrolled):
    result, expected = check(orders, looks="daily", split=split), plain_looks(orders, 4_000, treated, enrolled)
    assert stats.ks_2samp(result.p_values, expected.pvalue.min(axis=1)).pvalue > RISK
    significant = expected.pvalue < 0.05
    first = expected.statistic[np.arange(4_000), significant.argmax(axis=1)][significant.any(axis=1)]
    assert result.lower_rate == pytest.approx((first < 0).sum() / 4_000, abs=0.025)
    assert result.looks.days == tuple(range(1, 15))
    assert result.looks.false_positive_rates == pytest.approx(
        significant.cumsum(axis=1).astype(bool).mean(axis=0), abs=0.03
    )
    assert result.looks.rates_from_day == pytest.approx(
        [significant[:, day:].any(axis=1).mean() for day in range(14)], abs=0.03
    )
    assert (result.ks_distance, result.classic) == (None, None)


def test_the_detectable_lift_counts_a_win_at_any_look(orders):
    lift = check(orders, looks="daily").sensitivity.detectable_lift
    expected = plain_looks(orders, 2_000, 0.5, factor=1 + lift)
    first = expected.statistic[np.arange(2_000), (expected.pvalue < 0.05).argmax(axis=1)]
    assert np.mean((expected.pvalue < 0.05).any(axis=1) & (first > 0)) == pytest.approx(0.8, abs=0.04)


def test_peeking_is_named_and_a_sequential_test_mends_it(orders):
    result = check(orders, looks="daily", diagnose=True)
    assert (result.verdict, result.failure, result.cause) == ("invalid", "inflated", "peeking")
    assert [each.settings.get("inference") for each in result.remedies] == ["group_sequential", "sequential", None]
    assert result.looks.safe_from_day >= 13
    assert "Each look is another chance" in str(result)


@pytest.mark.parametrize(
    "keys",
    [
        {"inference": "sequential", "looks": "daily"},
        {"inference": "sequential", "looks": "daily", "alternative": "less", "tuning": 500},
        {"inference": "group_sequential", "looks": "daily"},
        {"inference": "group_sequential", "looks": "daily", "test": "mann_whitney"},
        {"inference": "group_sequential", "looks": "weekly", "alternative": "greater"},
        {"inference": "bayesian", "prior_sd": 0.03},
        {"platform": "eppo", "looks": "daily"},
    ],
    ids=str,
)
def test_a_rule_that_promises_a_ceiling_is_judged_from_above_and_pays_in_sensitivity(orders, keys):
    result = check(orders, **keys)
    assert (result.verdict, result.analysis.promise, result.ks_distance) == ("valid", "at_most_alpha", None)
    once = check(orders, **{key: keys[key] for key in ("alternative", "test") if key in keys})
    price = result.sensitivity.detectable_lift / once.sensitivity.detectable_lift
    if keys.get("inference") == "group_sequential":  # It saves most of alpha for the end, and so pays next to nothing.
        assert price == pytest.approx(1, abs=0.04)
    else:
        assert price > 1.04
    assert result.sensitivity.coverage > 0.935 or "prior_sd" in keys


def test_a_flat_prior_promises_alpha_itself(orders):
    result = check(orders, platform="growthbook")
    assert (result.verdict, result.analysis.promise, result.alpha) == ("valid", "alpha", 0.1)
    assert result.false_positive_rate == pytest.approx(0.1, abs=0.012)


def test_early_looks_are_blamed_where_starting_later_is_safe():
    rng = np.random.default_rng(0)
    days = np.r_[np.repeat([0, 1, 2], 20), rng.integers(3, 14, 20_000)]
    frame = {"id": np.arange(len(days)), "time": np.datetime64("2026-03-02") + days, "x": rng.gamma(0.3, 9, len(days))}
    keys = {"looks": "daily", "inference": "sequential", "tuning": 500, "split": "90/10"}
    result = check(frame, **keys, diagnose=True)
    assert (result.verdict, result.cause) == ("invalid", "peeking")
    assert 1 < result.looks.safe_from_day <= result.remedies[0].settings["first_look"] <= 7
    assert check(frame, **keys, first_look=result.looks.safe_from_day, seed=1).verdict != "invalid"
    assert check(frame, **keys, platform="posthog").verdict == "valid"  # It waits for 50 IDs in each arm.


def test_a_first_look_past_the_data_is_an_error(orders):
    assert "the data covers 14 days" in check(orders, looks="daily", first_look=15).reason


def test_the_order_of_events_changes_nothing(orders):
    shuffled = orders.sample(frac=1, random_state=0).assign(id=lambda frame: -frame.id)
    for keys in ({"cap": "p99", "split": "20/20"}, {"aggregate": None, "per": "event", "quantile": 0.9}):
        results = [check(frame, looks="weekly", simulations=300, **keys) for frame in (orders, shuffled)]
        np.testing.assert_array_equal(*(result.p_values for result in results))


def test_the_relative_lift_is_judged_beside_the_difference_and_changes_no_verdict():
    frame = {"x": np.arange(20_000) < 75}
    (result,), (relative,) = aavalid.validate(frame), aavalid.validate(frame, effect="relative")
    (other,) = result.other_analyses
    assert (result.is_broken, other.effect, other.verdict, relative.verdict) == (
        False,
        "relative",
        "invalid",
        "invalid",
    )
    assert other.lower_rate == pytest.approx(relative.lower_rate, abs=0.005)
    assert "As a relative lift" in str(result)
    assert aavalid.validate({"x": np.arange(-900, 100)})[0].other_analyses is None


def test_a_level_near_zero_is_no_base_for_a_lift():
    values = np.random.default_rng(0).normal(size=4_000)
    (result,) = aavalid.validate({"x": values - values.mean() + 0.03}, effect="relative")
    assert (result.cause, result.remedies[0].settings) == ("noisy_baseline", {"effect": "absolute"})


def test_too_little_data_for_the_platform_is_said():
    (result,) = aavalid.validate({"x": np.arange(5_000) < 200}, platform="growthbook")
    assert result.verdict == "untestable"
    assert "GrowthBook shows no result until one arm's total reaches 150" in result.reason


def test_a_quantile_of_events_is_clustered_unless_told_otherwise():
    rng = np.random.default_rng(0)
    ids = np.repeat(np.arange(2_000), 1 + rng.poisson(12, 2_000))
    frame = {"id": ids, "x": rng.lognormal(5, 0.7, 2_000)[ids] * rng.lognormal(0, 0.3, len(ids))}
    clustered, naive = (
        aavalid.validate(frame, "x", id="id", per="event", quantile=0.95, **keys)[0] for keys in ({}, {"test": "naive"})
    )
    assert (clustered.verdict, naive.verdict, naive.cause) == ("valid", "invalid", "dependent_rows")
    assert naive.remedies[0].settings == {"test": "mood"}
    assert naive.false_positive_rate == pytest.approx(
        2 * stats.norm.sf(1.96 / naive.evidence.design_effect**0.5), abs=0.03
    )
    assert str(clustered).startswith("p95 of x at 50/50 is valid")
