"""Balanced and stratified designs, and switchbacks, through whole simulations."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats

import aavalid
from tests.oracle import welch
from tests.stats.fits import RISK


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def check(frame, **keys):
    (result,) = aavalid.validate(frame, "x", **keys)
    return result


def test_ten_stores_are_assigned_five_and_five_in_every_way(rng):
    values = rng.normal(100, 10, 10)
    result = check({"x": values}, assignment="balanced")
    expected = [welch(np.delete(values, chosen), values[list(chosen)]) for chosen in combinations(range(10), 5)]
    np.testing.assert_allclose(np.sort(result.p_values), np.sort(expected))
    assert (result.simulations, result.enumerated, result.rate_interval) == (
        252,
        True,
        (result.false_positive_rate,) * 2,
    )
    assert "all 252 possible" in str(result) or result.failure
    assert (check({"x": values}).verdict, check({"x": values}).cause) == ("untestable", "few_clusters")


def test_a_design_that_cannot_reach_alpha_says_so(rng):
    result = check({"x": rng.normal(size=10), "pair": np.arange(10) // 2}, strata="pair", test="stratified")
    assert (result.is_broken, result.cause, result.simulations) == (True, "few_clusters", 32)
    assert "can't reach alpha: with only 32 possible assignments, no p-value below 0.062" in str(result)


def tiers(rng, size=3_000):
    tier = rng.integers(0, 3, size)
    return {"tier": tier, "x": rng.gamma(4, 5, size) + np.array([0, 60, 20])[tier]}


@pytest.mark.parametrize(
    ("keys", "test"),
    [
        ({}, welch),
        ({"test": "mann_whitney"}, lambda *arms: stats.mannwhitneyu(*arms).pvalue),
        ({"quantile": 0.5}, lambda *arms: stats.median_test(*arms, correction=False).pvalue),
    ],
)
@pytest.mark.parametrize("enrolled", [1, 0.5])
def test_strata_give_the_plain_loops_distribution(rng, keys, test, enrolled):
    frame = {"tier": np.repeat([0, 1, 2], 200), "x": rng.gamma(4, 5, 600) + np.repeat([0, 15, 8], 200)}
    arms = rng.permuted(np.tile(frame["x"].reshape(3, 200), (800, 1, 1)), axis=2)[..., : round(200 * enrolled)]
    p_values = [test(*(part.ravel() for part in np.split(each, [round(140 * enrolled)], axis=1))) for each in arms]
    result = check(frame, strata="tier", split=f"{70 * enrolled}/{30 * enrolled}", diagnose=False, **keys)
    assert stats.ks_2samp(result.p_values.round(9), np.round(p_values, 9)).pvalue > RISK


def test_ignoring_the_strata_is_named_and_adjusting_for_them_mends_it(rng):
    frame = tiers(rng)
    result = check(frame, strata="tier")
    assert (result.verdict, result.failure, result.cause) == ("invalid", "conservative", "ignored_strata")
    assert result.remedies[0].settings == {"covariates": ["tier"]}
    assert check(frame, strata="tier", covariates="tier", seed=1).verdict == "valid"


def test_pairs_get_the_paired_test(rng):
    frame = {"pair": np.arange(1_200) // 2, "x": np.repeat(rng.normal(50, 9, 600), 2) + rng.normal(size=1_200)}
    assert check(frame, strata="pair").remedies[0].settings == {"test": "stratified"}


def test_a_segment_is_balanced_only_with_the_whole(rng):
    """Balance within tiers says little about a tenth of each, whose arms then differ nearly as by coins."""
    frame = tiers(rng) | {"app": np.where(rng.random(3_000) < 0.1, "beta", "stable")}
    _, beta, stable = aavalid.validate(frame, "x", strata="tier", segments="app", diagnose=False)
    assert beta.false_positive_rate == pytest.approx(0.04, abs=0.01)
    assert stable.false_positive_rate < 0.002


def test_a_switchback_analysed_by_event_is_inflated(rng):
    minutes, city = rng.integers(0, 60 * 24 * 21, 40_000), rng.integers(0, 4, 40_000)
    busy = rng.normal(0, 2, (4, 21 * 6))[city, minutes // 240]
    frame = {
        "city": city,
        "time": np.datetime64("2026-03-02T00:00:00") + 60 * minutes,
        "x": busy + rng.gamma(5, 2, 40_000),
    }
    keys = {"id": "city", "event_time": "time", "period": "4h", "washout": "15m", "per": "event"}
    sound, naive = check(frame, **keys), check(frame, **keys, test="naive")
    assert (sound.ids, sound.verdict, naive.verdict, naive.cause) == (4 * 21 * 6, "valid", "invalid", "dependent_rows")
