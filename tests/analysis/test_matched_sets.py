"""Pairs stay pairs at any size, and in segments."""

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
