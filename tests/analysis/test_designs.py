"""Balanced and stratified designs, switchbacks, and a real experiment's arms, through whole simulations."""

from itertools import combinations

import numpy as np
import pandas as pd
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


def experiment(rng, sizes, draw):
    arms = np.repeat(["control", "new", "newer"][: len(sizes)], sizes)
    return pd.DataFrame({"variant": arms, "x": draw(len(arms))})


def test_each_treatment_is_compared_with_control(rng):
    frame = experiment(rng, [900, 950, 1_000], lambda size: rng.gamma(3, 5, size))
    results = aavalid.validate(frame, "x", arm="variant", cap="p95")
    capped = frame.x.clip(upper=frame.x.quantile(0.95)).groupby(frame.variant)
    for result, name in zip(results, ["new", "newer"], strict=True):
        observed, control, treatment = result.observed, capped.get_group("control"), capped.get_group(name)
        assert (observed.treatment, observed.control_ids, observed.treatment_ids) == (name, 900, len(treatment))
        assert (observed.p_value, observed.difference) == pytest.approx(
            (welch(control, treatment), treatment.mean() - control.mean())
        )
        pair = check(frame[frame.variant.isin(["control", name])], arm="variant", cap="p95")
        as_strong = (pair.p_values <= pair.observed.p_value).sum()
        assert observed.randomisation_p_value == (1 + as_strong) / (1 + pair.simulations)
        assert observed.sample_ratio_p_value == pytest.approx(stats.chisquare([900, 950, 1_000]).pvalue)
        assert "of A/A tests look as strong" in str(result)
    assert "give a share for each of control, new, newer" in check(frame, arm="variant", split="50/50").reason


def test_the_randomisation_p_value_keeps_its_level_where_the_test_does_not(rng):
    values, found = rng.lognormal(0, 2, 400), []
    for seed in range(300):
        frame = {"x": values, "variant": np.where(rng.random(400) < 0.1, "new", "control")}
        found.append(check(frame, arm="variant", split="90/10", simulations=200, seed=seed, diagnose=False).observed)
    own, by_chance = ([getattr(each, name) for each in found] for name in ("p_value", "randomisation_p_value"))
    assert np.mean(np.array(own) < 0.05) > 0.12
    assert stats.kstest(by_chance, "uniform").pvalue > RISK
    assert stats.binomtest(int((np.array(by_chance) <= 0.05).sum()), 300, 0.05, "greater").pvalue > RISK


def test_a_sample_ratio_mismatch_is_a_finding_unless_it_was_the_plan(rng):
    frame = experiment(rng, [6_000, 4_000], lambda size: rng.normal(9, 1, size))
    unplanned, planned = check(frame, arm="variant"), check(frame, arm="variant", split="6/4")
    assert (unplanned.verdict, unplanned.is_finding, planned.is_finding) == ("valid", True, False)
    assert "don't fit the planned 50/50" in str(unplanned)
    assert planned.differences.std() == pytest.approx(np.sqrt(1 / 6_000 + 1 / 4_000), rel=0.04)


def test_arms_that_differ_much_are_said_to_and_control_is_shown_alone():
    frame = {"variant": np.repeat(["control", "new"], 2_000), "x": np.r_[np.arange(2_000) < 25, np.arange(2_000) < 400]}
    result = check(frame, arm="variant", split="90/10", size=4_000)
    assert (result.verdict, result.observed.control_alone.verdict) == ("valid", "invalid")
    assert "control alone is invalid" in str(result)
    assert result.observed.randomisation_p_value < 2e-4


def test_arms_that_differ_are_noticed_where_a_lift_is_too_noisy_to_show_it():
    frame = {"variant": np.repeat(["control", "new"], 2_000), "x": np.r_[np.arange(2_000) < 8, np.arange(2_000) < 400]}
    result = check(frame, arm="variant", effect="relative")
    assert result.observed.p_value > 0.001
    assert (result.verdict, result.observed.control_alone.verdict) == ("valid", "invalid")


def test_a_third_arm_has_no_part_in_a_randomisation_p_value():
    ones = {"control": (24, 2_400), "b": (0, 300), "c": (150, 300)}
    frame = {
        "variant": np.repeat(list(ones), [size for _, size in ones.values()]),
        "x": np.concatenate([np.arange(size) < count for count, size in ones.values()]),
    }
    b, _ = aavalid.validate(frame, "x", arm="variant", split="80/10/10", diagnose=False)
    # Nothing is more extreme than an arm with none of the 24 ones, and 1 in 9 IDs goes to b.
    assert 0.015 < b.observed.randomisation_p_value < (8 / 9) ** 24 + 0.01
    assert b.observed.control_alone.verdict == "invalid"
