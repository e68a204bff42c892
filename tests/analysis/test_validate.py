"""Whole simulations, through the Python interface, against brute force and on data built to pass or to break."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

import aavalid
from aavalid.stats.designs.coin import Coin
from aavalid.stats.designs.normal_limit import bulk_rows
from tests.oracle import plain_loop

RISK = 1e-4
OWN = "tests.analysis.custom_tests"


def check(values, **settings):
    frame = values if isinstance(values, dict) else {"x": values}
    names = None if "numerator" in settings else ["x"]
    (result,) = aavalid.validate(frame, names, **{"diagnose": False} | settings)
    return result


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_same_distribution(result, p_values, differences):
    assert stats.ks_2samp(result.p_values, p_values).pvalue > RISK
    assert stats.ks_2samp(result.differences.round(9), differences.round(9)).pvalue > RISK


@pytest.mark.parametrize(
    ("settings", "oracle"),
    [
        ({}, {}),
        ({"split": "90/10"}, {"treated": 0.1}),
        ({"split": "10/10"}, {"enrolled": 0.2}),
        ({"split": "2/1"}, {"treated": 1 / 3, "enrolled": 0.03}),
        ({"split": "3/97"}, {"treated": 0.97}),
        ({"split": "80/20", "size": 300}, {"treated": 0.2, "enrolled": 0.1}),
    ],
)
def test_the_distribution_is_the_plain_loops(rng, settings, oracle):
    values = np.r_[np.zeros(2_000), rng.lognormal(0, 1.5, 999), 150]
    assert_same_distribution(check(values, **settings), *plain_loop(values, 2_500, **oracle))


def test_ranks_are_taken_among_the_enrolled(rng):
    values = rng.lognormal(size=1_500).round(1)
    p_values, _ = plain_loop(
        values, 2_000, 0.1, 0.2, lambda *arms: stats.mannwhitneyu(*arms, method="asymptotic").pvalue
    )
    result = check(values, test="mann_whitney", size=300, split="90/10")
    assert stats.ks_2samp(result.p_values, p_values).pvalue > RISK


def test_quantiles_match_brute_force(rng):
    values = rng.lognormal(size=2_000).round(1)
    expected = plain_loop(
        values, 2_000, 0.3, 0.5, lambda *arms: stats.median_test(*arms, correction=False).pvalue, np.median
    )
    assert_same_distribution(check(values, quantile=0.5, split="35/15"), *expected)


def test_a_size_above_the_datas_resamples_and_says_so(rng):
    values = rng.lognormal(0, 1.5, 200)
    arms = [[rng.choice(values, rng.poisson(size)) for size in (900, 100)] for _ in range(2_000)]
    result = check(values, size=1_000, split="90/10")
    p_values = [stats.ttest_ind(*pair, equal_var=False).pvalue for pair in arms]
    assert_same_distribution(result, p_values, np.array([treated.mean() - control.mean() for control, treated in arms]))
    assert result.extrapolated
    assert result.ids == 200
    assert "optimistic" in str(result)


def events(rng, between_ids):
    ids = np.repeat(np.arange(4_000), 1 + rng.poisson(4, 4_000))
    return {"id": ids, "x": between_ids * rng.normal(size=4_000)[ids] + rng.normal(10, 1, len(ids))}


def kinds():
    """Settings, data on which they are calibrated, and data built to break them."""
    rng, size = np.random.default_rng(0), 20_000
    mild, wild = rng.gamma(2, 10, size), rng.lognormal(0, 3, 2_000)
    outlier, orders = np.append(mild[1:], 1e7), rng.poisson(2, size)
    common, rare = rng.random(size) < 0.2, np.arange(size) < 4
    ratio = {"numerator": "x", "denominator": "orders"}
    by_event = {"id": "id", "per": "event"}
    lopsided_events = events(rng, 0)
    lopsided_events["x"][0] = 1e7
    return {
        "welch": ({}, mild, outlier),
        "greater": ({"alternative": "greater", "split": "95/5"}, rng.normal(size=size), wild),
        "less": ({"alternative": "less", "split": "95/5"}, rng.normal(size=size), wild),
        "alpha": ({"alpha": 0.01}, mild, outlier),
        "1/99": ({"split": "1/99"}, rng.normal(size=size), wild),
        "student": ({"test": "student"}, mild, outlier),
        "z": ({"test": "z"}, common, rare),
        "mann_whitney": ({"test": "mann_whitney"}, outlier.round(), rare),
        "skew_corrected": ({"test": "skew_corrected", "split": "90/10"}, rng.exponential(size=400), outlier),
        "cap": ({"cap": "p99.9"}, outlier, outlier[-300:]),
        "log1p": ({"transform": "log1p"}, wild, rare * 5.0),
        "ratio": (ratio, {"x": mild * orders, "orders": orders}, {"x": outlier, "orders": orders}),
        "covariates": (
            {"covariates": "before"},
            {"x": outlier + orders, "before": outlier},
            {"x": outlier, "before": mild},
        ),
        "mood": ({"quantile": 0.95}, wild, mild[:60]),
        "price_bonett": (
            {"quantile": 0.5, "test": "price_bonett", "size": 2_000},
            rng.gamma(2, 10, 400_000),
            mild.round(),
        ),
        "delta": (by_event, events(rng, 1), lopsided_events),
        "naive": (by_event | {"test": "naive"}, events(rng, 0), events(rng, 1)),
    }


@pytest.mark.parametrize(("settings", "sound", "broken"), kinds().values(), ids=kinds())
def test_each_kind_is_calibrated_and_can_be_caught(settings, sound, broken):
    assert check(sound, **settings).verdict == "valid"
    assert check(broken, **settings).is_broken


def humps(result):
    counts = np.convolve(result.histograms.difference_counts, np.ones(3), "full")
    return len(signal.find_peaks(np.r_[0, counts, 0], prominence=counts.max() / 5)[0])


def test_the_textbook_case(rng):
    values = rng.lognormal(0, 1, 250_000)
    healthy, one, two = (check(np.r_[values, [1e5] * outliers]) for outliers in range(3))
    assert [humps(healthy), humps(one), humps(two)] == [1, 2, 3]
    assert healthy.verdict == "valid"
    assert np.mean(np.abs(one.p_values - 0.32) < 0.02) > 0.95
    for result in (one, two):
        assert result.verdict == "invalid"
        assert not result.classic.normality.passed
        assert not result.classic.uniformity.passed


@given(st.integers(0, 99), st.sampled_from([{}, {"covariates": ["before", "plan"]}, {"cap": "p95", "size": 100}]))
def test_row_order_and_other_metrics_change_nothing(seed, settings):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.poisson(3, 300), "before": rng.normal(size=300).round(1), "other": rng.random(300)})
    frame["plan"] = rng.choice(["free", "paid"], 300)
    settings = settings | {"simulations": 100, "diagnose": False}
    (alone,) = aavalid.validate(frame, "x", **settings)
    _, shuffled = aavalid.validate(frame.sample(frac=1, random_state=seed), ["other", "x"], **settings)
    assert alone == shuffled
    np.testing.assert_array_equal(alone.p_values, shuffled.p_values)
    assert not np.array_equal(alone.p_values, aavalid.validate(frame, "x", seed=1, **settings)[0].p_values)


def test_shifting_and_scaling_change_no_p_value(rng):
    values = rng.integers(0, 2**20, 5_000) / 2**18
    for moved in (values + 1e9, values * 1e-60, values * 1e60):
        np.testing.assert_allclose(check(moved).p_values, check(values).p_values, rtol=1e-9)


def test_more_splits_are_run_only_near_a_limit(rng):
    values = rng.normal(size=5_000)
    assert check(values).simulations == 10_000
    assert check(values, limits={"valid_rate": (0.999, 1.001)}).simulations == 40_000
    assert check(values, alpha=0.01).simulations == 50_000
    near = check(values, limits={"valid_rate": (0.999, 1.001)})
    assert len(np.unique(near.p_values)) == 40_000


@pytest.mark.parametrize(
    ("frame", "settings", "verdict", "reason"),
    [
        ([7.0] * 50, {}, "untestable", "same value, 7"),
        ([0.3, 0.1 + 0.2] * 50, {}, "untestable", "same value"),
        ([1.0], {}, "untestable", "only one ID"),
        ([1.0, 2.0, 4.0], {}, "untestable", "100% of A/A tests have no p-value"),
        ([0.0] * 995 + [1.0, 2, 3, 4, 5], {"cap": "p99"}, "untestable", "only 0.5% of IDs are non-zero"),
        ([1.0] * 50 + [9.0] * 50, {"quantile": 0.9}, "untestable", "tied"),
        ({"x": [1, 2, 3], "y": [0, 0, 0]}, {"numerator": "x", "denominator": "y"}, "untestable", "adds up to zero"),
        ({"x": [0.1, 0.2, 0.7], "y": [1, 2, 7]}, {"numerator": "x", "denominator": "y"}, "untestable", "same ratio"),
        ({"x": [1.0, 5, 3, 9], "y": [0.1, 0.5, 0.3, 0.9]}, {"covariates": "y"}, "untestable", "predict every value"),
        ([-1.0, -3, 2, 5], {"transform": "log1p"}, "error", "above -1, but 2"),
        ([0, 1, 2], {"test": "z"}, "error", "other than 0 and 1"),
        ([1, 2, 1e200], {}, "error", "rescale"),
        ([1, None, 2], {}, "error", "1 NULL value"),
        ({"x": [1, 2, 3], "id": [1, 1, 2]}, {"id": "id"}, "error", "repeated ID"),
    ],
)
def test_what_cannot_be_judged_has_a_reason_and_no_rates(frame, settings, verdict, reason):
    result = check(frame, diagnose=True, **settings)
    assert result.verdict == verdict
    assert reason in result.reason
    assert reason in str(result)
    assert result.false_positive_rate is result.ks_distance is result.p_values is None


def test_arms_and_segments_each_get_a_result(rng):
    frame = pd.DataFrame({"x": rng.gamma(2, 1, 9_000), "country": ["DE", "FR", "FR"] * 3_000})
    frame.loc[0, "x"] = 1e6
    results = aavalid.validate(frame, segments="country", split="50/25/25", size=9_000, diagnose=False)
    assert [(result.metric, result.split, result.ids, result.verdict) for result in results] == [
        (metric, f"50/25/25 ({arm})", ids, verdict)
        for metric, ids, verdict in [
            ("x", 9_000, "invalid"),
            ("x[country=DE]", 3_000, "invalid"),
            ("x[country=FR]", 6_000, "valid"),
        ]
        for arm in "BC"
    ]
    france = frame.x[frame.country == "FR"]
    assert results[-1].differences.std() == pytest.approx(france.std() * np.sqrt(1 / 3_000 + 1 / 1_500), rel=0.03)


def test_a_level_too_small_for_any_test_is_counted_and_raises_no_alarm(rng):
    frame = {"x": rng.normal(size=1_000), "country": ["FR"] * 970 + ["IS"] * 29 + ["MT"]}
    whole, france = aavalid.validate(frame, segments="country")
    assert (whole.verdict, france.verdict, france.unchecked_segments) == ("valid", "valid", None)
    assert (whole.unchecked_segments, "country=" in str(whole)) == (2, False)


def test_frames_of_any_kind_give_one_result(rng):
    frame = pd.DataFrame({"user": range(500), "x": rng.normal(size=500), "note": ["a", 1] * 250})
    (expected,) = aavalid.validate(frame, id="user")
    for other in (frame.set_index("user"), pa.table(frame[["user", "x"]]), frame.convert_dtypes()):
        assert aavalid.validate(other, id="user") == [expected]
    results = aavalid.validate(frame, {"capped": {"column": "x", "cap": 1}, "note": {}})
    assert results.to_frame()[["metric", "verdict"]].to_numpy().tolist() == [["capped", "valid"], ["note", "error"]]
    assert aavalid.Result.from_dict(expected.to_dict()).to_dict() == expected.to_dict()
    assert "<svg" in expected._repr_html_()
    assert "capped" in results._repr_html_()


def test_a_teams_own_test_is_judged(rng):
    values = rng.gamma(2, 1, 500)
    own = check(values, test=f"{OWN}:welch", simulations=400)
    assert_same_distribution(check(values), own.p_values, own.differences)
    faulty = check(values, test=f"{OWN}:forgets_an_arm", simulations=1_000, diagnose=True)
    assert (faulty.verdict, faulty.failure, faulty.cause) == ("invalid", "inflated", "unknown")
    assert [remedy.settings for remedy in faulty.remedies] == [{"test": "welch"}]
    frame = {"x": values, "orders": rng.poisson(2, 500), "plan": ["free", "paid"] * 250}
    settings = {"numerator": "x", "denominator": "orders", "covariates": "plan", "simulations": 100}
    assert check(frame, test=f"{OWN}:wants_columns", **settings).false_positive_rate < 0.2


@pytest.mark.parametrize(
    "keys", [{}, {"numerator": "x", "denominator": "orders"}, {"covariates": "before", "cap": "p95", "size": 900}]
)
def test_a_custom_test_on_sums_gives_the_built_in_ones_results(rng, keys):
    frame = {"x": rng.gamma(2, 9, 2_000), "orders": rng.poisson(2, 2_000), "before": rng.normal(size=2_000)}
    custom, built_in = (check(frame, test=test, **keys) for test in (f"{OWN}:delta_on_sums", "welch"))
    np.testing.assert_allclose(custom.p_values, built_in.p_values, rtol=1e-7)
    assert custom.sensitivity.detectable_lift == pytest.approx(built_in.sensitivity.detectable_lift)


def test_far_above_the_datas_size_the_normal_limit_gives_the_exact_distribution(rng, monkeypatch):
    """Two outliers, each drawn about ten times into the smaller arm, keep the whole far from normal."""
    values = np.r_[rng.lognormal(0, 0.3, 30_000), 400, 900]
    keys = {"size": 3_000_000, "split": "90/10", "simulations": 3_000, "limits": {"valid_ks": 1, "invalid_ks": 1}}
    is_bulk = bulk_rows(np.stack([values - 1, (values - 1) ** 2]), np.ones(len(values), int), 10)
    assert 0 < (~is_bulk).sum() < 1_500
    limit = check(values, **keys)
    monkeypatch.setattr(Coin, "arm_sums", Coin.exact_sums)
    exact = check(values, **keys, seed=1)
    assert_same_distribution(limit, exact.p_values, exact.differences)
    assert stats.shapiro(limit.differences[:3_000]).pvalue < RISK


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        ("raises", "raised KeyError: 'no such bucket'"),
        ("exits", "raised SystemExit"),
        ("returns_text", "returned a str"),
        ("returns_a_statistic", "returned 2.5"),
        ("returns_a_decision", "returned a bool"),
        ("returns_one_for_all", "return an array of p-values"),
        ("absent", "can't be imported"),
        ("returns_nan", "NaN"),
    ],
)
def test_a_faulty_own_test_fails_its_metric_alone(rng, function, reason):
    metrics = {"own": {"column": "x", "test": f"{OWN}:{function}", "simulations": 100}, "x": {}}
    own, other = aavalid.validate({"x": rng.normal(size=500)}, metrics)
    assert (own.verdict, other.verdict) == ("error", "valid")
    assert reason in own.reason
