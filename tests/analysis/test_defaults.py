"""Verdicts that default settings must get right."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import aavalid
from tests.oracle import plain_loop, welch
from tests.stats.fits import RISK

CUSTOM = "tests.analysis.custom_tests"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def check(values, **settings):
    (result,) = aavalid.validate(
        values if isinstance(values, dict) else {"x": values}, "x", **{"diagnose": False} | settings
    )
    return result


def capped_welch(share):
    return lambda *arms: welch(*(np.minimum(arm, np.quantile(np.hstack(arms), share)) for arm in arms))


def test_a_percentile_cap_is_that_of_the_enrolled(rng):
    values = np.r_[rng.gamma(4, 10, 49_955), rng.uniform(20_000, 100_000, 45)]
    result = check(values, cap="p99.9", size=4_000, split="90/10")
    p_values, _ = plain_loop(values, 1_500, 0.1, 0.08, capped_welch(0.999))
    assert stats.ks_2samp(result.p_values, p_values).pvalue > RISK
    assert (result.verdict, result.false_positive_rate > 0.15) == ("invalid", True)


@pytest.mark.parametrize("design", [{}, {"assignment": "balanced"}])
def test_a_cap_above_the_datas_size_is_that_of_the_resampled(rng, design):
    values = np.r_[rng.gamma(4, 10, 990), rng.uniform(5_000, 9_000, 10)]
    pools = [rng.permutation(np.tile(values, 3))[:2_500] if design else rng.choice(values, 2_500) for _ in range(1_500)]
    p_values = [capped_welch(0.99)(pool[250:], pool[:250]) for pool in pools]
    assert (
        stats.ks_2samp(check(values, cap="p99", size=2_500, split="90/10", **design).p_values, p_values).pvalue > RISK
    )


def test_covariates_are_fitted_on_the_enrolled(rng):
    """Fitted on a few IDs, twenty levels absorb a third of the noise, and the test takes that for precision."""
    frame = {"x": rng.normal(size=20_000), "store": rng.integers(0, 20, 20_000).astype(str)}
    codes, p_values = frame["store"].astype(int), []
    for _ in range(1_500):
        rows = np.flatnonzero(rng.random(20_000) < 0.003)
        means = np.bincount(codes[rows], frame["x"][rows], 20) / np.bincount(codes[rows], minlength=20).clip(1)
        residuals, treated = frame["x"][rows] - means[codes[rows]], rng.random(len(rows)) < 0.5
        p_values.append(welch(residuals[~treated], residuals[treated]))
    assert stats.ks_2samp(check(frame, covariates="store", size=60).p_values, p_values).pvalue > RISK


@pytest.mark.parametrize("split", ["50/50", "30/30"])
def test_a_segment_has_the_whole_populations_cap(rng, split):
    """Its own p99 would be far below its one large value, which the cap of everyone leaves alone."""
    values = np.r_[rng.gamma(2, 1_000, 9_000), rng.gamma(2, 1, 999), 3_000]
    frame = {"x": values, "platform": ["app"] * 9_000 + ["web"] * 1_000}
    *_, web = aavalid.validate(frame, "x", cap="p99", segments="platform", split=split)
    assert (web.segment, web.verdict, web.failure, web.cause) == ("platform=web", "invalid", "conservative", "outliers")


@pytest.mark.parametrize("keys", [{}, {"numerator": "x", "denominator": "orders"}])
def test_an_outlier_that_occurs_twice_is_not_the_centre(rng, keys):
    frame = {"x": np.r_[rng.gamma(4, 10, 20_000), [2**31 - 1 if not keys else 1e13] * 2], "orders": np.ones(20_002)}
    (result,) = aavalid.validate(frame, "x", split="5/5", **keys)
    assert (result.verdict, result.cause, result.undefined_splits) == ("invalid", "outliers", 0)


def test_large_whole_numbers_are_not_rounding_error(rng):
    steps = rng.integers(0, 8, 5_000)
    np.testing.assert_allclose(check(2**52 + steps).p_values, check(steps).p_values, rtol=1e-9)


def test_single_precision_rounding_is_not_data(rng):
    orders = rng.integers(1, 30, 5_000)
    frame = {"revenue": (orders * 9.99).astype(np.float32), "orders": orders}
    (result,) = aavalid.validate(frame, numerator="revenue", denominator="orders")
    assert (result.verdict, result.reason) == ("untestable", "every ID has the same ratio, 9.99")


def test_each_metric_has_coins_of_its_own_whatever_its_name(rng):
    frame = pd.DataFrame(rng.normal(size=(5_000, 2)), columns=["a", "b"])
    first, second, renamed = aavalid.validate(frame.assign(c=frame.a.to_numpy()[::-1]))
    assert abs(np.corrcoef(first.differences, second.differences)[0, 1]) < 0.04
    np.testing.assert_array_equal(first.p_values, renamed.p_values)


def test_a_lift_of_a_count_adds_events():
    ones = (np.arange(4_000) < 30).astype(int)
    lifts = [check(values).sensitivity.detectable_lift for values in (ones, np.r_[2, ones[1:]])]
    assert lifts[1] == pytest.approx(lifts[0], rel=0.06)


@pytest.mark.parametrize(
    ("keys", "test"),
    [
        ({}, welch),
        ({"alternative": "less"}, lambda *arms: stats.ttest_ind(*arms, equal_var=False, alternative="greater")[1]),
        ({"transform": "log1p"}, lambda *arms: welch(*map(np.log1p, arms))),
        (
            {"test": "mann_whitney", "alternative": "less"},
            lambda *arms: stats.mannwhitneyu(*arms, alternative="greater")[1],
        ),
    ],
)
def test_a_counts_detectable_lift_has_80_percent_power_when_each_ids_rate_rises(rng, keys, test):
    rates = rng.gamma(0.5, 0.3, 3_000)
    values = rng.poisson(rates)
    rates *= values.mean() / rates.mean()  # A lift is relative to the level in the data.
    lift = check(values, **keys).sensitivity.detectable_lift
    treated = (
        (lambda: rng.binomial(values, 1 - lift))
        if "alternative" in keys
        else lambda: values + rng.poisson(lift * rates)
    )
    masks = rng.random((1_000, len(values))) < 0.5
    assert np.mean([test(values[~mask], treated()[mask]) < 0.05 for mask in masks]) == pytest.approx(0.8, abs=0.05)


def test_a_valid_metric_that_detects_nothing_says_so(rng):
    values = rng.normal(size=2_000)
    result = check(values - values.mean() + 0.001)
    assert "is valid" in str(result)
    assert "can't detect any lift" in str(result)


def test_an_error_at_one_split_leaves_the_others_their_verdicts(rng):
    frame = {"x": rng.poisson(5_000, 600)}
    even, uneven = aavalid.validate(
        frame, test=f"{CUSTOM}:is_fussy", split=["50/50", "90/10"], simulations=300, diagnose=False
    )
    assert (even.verdict, uneven.verdict) == ("invalid", "error")


def test_the_same_outliers_are_named_at_every_split(rng):
    values = np.r_[np.zeros(20_000), rng.gamma(4, 10, 60), 700, 650]
    results = aavalid.validate({"x": values}, split=["50/50", "90/10"])
    assert [(result.cause, result.evidence.extreme_ids) for result in results] == [("outliers", 2)] * 2


def test_a_result_counts_the_ids_that_it_left_out(rng):
    result = check(np.r_[rng.gamma(9, 5, 400), np.full(1_600, np.nan)], nulls="drop")
    assert (result.ids, result.dropped_ids) == (400, 1_600)
    assert "leaves out 1,600 of 2,000 IDs" in str(result)


@pytest.mark.parametrize("ids", [1, 2_000])
def test_no_ids_own_value_is_kept_whole(rng, ids):
    phones = rng.integers(4_471_234_567, 4_479_999_999, ids)
    result = check(phones, diagnose=True)
    text = json.dumps(result.to_dict()) + str(result)
    assert not [phone for phone in phones if str(phone) in text or f"{phone:,}" in text]


def test_a_result_records_the_analysis_that_ran(rng):
    analysis = check(rng.normal(size=500), test="welch", quantile=0.5).to_dict()["analysis"]
    expected = {"test": "mood", "effect": "absolute", "inference": "fixed", "assignment": "coin", "alpha": 0.05}
    assert analysis.items() >= expected.items()
