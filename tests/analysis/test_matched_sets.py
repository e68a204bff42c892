"""Pairs stay pairs at any size, in segments, and in a real experiment."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import aavalid
from tests.stats.fits import RISK
from tests.stats.given_arms import on_arms


@pytest.fixture
def pairs():
    rng = np.random.default_rng(0)
    values = np.repeat(rng.normal(50, 3, 40), 2) + rng.gamma(2, 2, 80)
    return pd.DataFrame({"x": values, "pair": np.arange(80) // 2})


@pytest.mark.parametrize("size", [24, 200])
@pytest.mark.parametrize(
    ("keys", "test"),
    [({}, lambda *arms: stats.ttest_ind(*arms, axis=1, equal_var=False)), ({"test": "stratified"}, None)],
)
def test_another_size_has_more_or_fewer_whole_pairs(pairs, size, keys, test):
    rng, (copies, part) = np.random.default_rng(1), divmod(size // 2, 40)
    chosen = np.array([[*range(40)] * copies + [*rng.permutation(40)[:part]] for _ in range(3_000)])
    arms = np.moveaxis(rng.permuted(pairs.x.to_numpy().reshape(40, 2)[chosen], axis=2), 2, 0)
    expected = test(*arms) if test else stats.ttest_rel(*arms, axis=1)
    (result,) = aavalid.validate(pairs, "x", strata="pair", size=size, diagnose=False, **keys)
    assert stats.ks_2samp(result.p_values, expected.pvalue).pvalue > RISK


def test_the_stratified_test_leaves_out_ids_that_are_alone(pairs):
    members, treated = np.arange(80) >= 21, np.arange(80) % 2
    members[[30, 41, 52]] = False
    whole = pairs[members].groupby("pair").filter(lambda rows: len(rows) == 2).x.to_numpy().reshape(-1, 2).T
    p_value, difference = on_arms(pairs, treated, members, test="stratified", strata="pair")
    assert p_value == pytest.approx(stats.ttest_rel(*whole).pvalue, rel=0.03)
    assert difference == pytest.approx((whole[1] - whole[0]).mean(), rel=0.01)


def test_arms_that_contradict_the_strata_are_refused(pairs):
    keys = {"strata": "pair", "arm": "arm", "diagnose": False, "simulations": 100}
    (whole,) = aavalid.validate(pairs.assign(arm=np.where(pairs.pair % 2, "control", "new")), "x", **keys)
    assert "not balanced within pair" in whole.reason
    (with_dropouts,) = aavalid.validate(pairs.assign(arm=["control", "new"] * 40).drop([3, 8]), "x", **keys)
    assert with_dropouts.observed.randomisation_p_value


def test_an_enumerated_randomisation_p_value_is_the_permutation_tests(pairs):
    frame = pairs[:10].assign(arm=["control", "new"] * 5)
    (result,) = aavalid.validate(frame, "x", assignment="balanced", arm="arm", test="student", diagnose=False)
    expected = stats.permutation_test((frame.x[::2], frame.x[1::2]), lambda a, b: a.mean() - b.mean())
    assert result.observed.randomisation_p_value == pytest.approx(expected.pvalue)


def test_sizes_that_balanced_arms_cannot_have_are_a_mismatch(pairs):
    frame = pairs[:12].assign(arm=["control"] * 9 + ["new"] * 3)
    unplanned, planned = aavalid.validate(frame, "x", assignment="balanced", arm="arm", split=["50/50", "75/25"])
    assert (unplanned.observed.has_sample_ratio_mismatch, unplanned.observed.randomisation_p_value) == (True, None)
    assert (planned.observed.has_sample_ratio_mismatch, planned.simulations) == (False, 220)


def test_with_looks_the_experiments_difference_is_that_of_its_p_value():
    rng = np.random.default_rng(0)
    days, is_new = np.repeat([0, 1, 2], 400), np.arange(1_200) % 2
    values = rng.normal(10, 1, 1_200) + is_new * np.array([1, -0.6, -0.6])[days]
    frame = {"id": np.arange(1_200), "time": np.datetime64("2026-03-02") + days, "x": values, "arm": is_new}
    keys = {"id": "id", "event_time": "time", "aggregate": "sum", "looks": "daily", "diagnose": False}
    observed = aavalid.validate(frame, "x", arm="arm", **keys)[0].observed
    first = values[:400].reshape(-1, 2).T
    expected = 1, first[1].mean() - first[0].mean(), stats.ttest_ind(*first, equal_var=False).pvalue
    assert (observed.day, observed.difference, observed.p_value) == pytest.approx(expected)
