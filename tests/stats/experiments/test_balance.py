"""The tests behind an experiment's problems are used far in their tails, so that is where they are held to SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from aavalid.stats.experiments.balance import agreement, cross_table, levels_p_value, share_p_values, values_p_value
from tests.stats.fits import RISK


@given(total=st.integers(1, 5_000), drawn=st.floats(0, 1), share=st.sampled_from([0.5, 0.1, 0.01]))
def test_two_arms_get_twice_the_binomial_tail(total, drawn, share):
    treated = round(drawn * total)
    tail = min(stats.binom.cdf(treated, total, share), stats.binom.sf(treated - 1, total, share))
    (found,) = share_p_values(np.array([[total - treated], [treated]]), np.array([1 - share, share]))
    assert found == pytest.approx(min(1, 2 * tail), rel=1e-6, abs=1e-200)


@pytest.mark.parametrize(
    "table",
    [
        [[4_600, 4_400], [440, 560]],
        [[8_994, 6], [993, 7]],  # The normal tail is thousands of times too thin here.
        [[9_899, 1], [97, 3]],
        [[500, 0], [484, 16]],
        [[38, 12], [15, 35]],
    ],
)
def test_a_level_that_is_more_common_in_one_arm_gets_about_fishers_p_value(table):
    exact = 2 * stats.fisher_exact(table, alternative="greater").pvalue
    assert exact < 0.001
    assert 0.7 < levels_p_value(np.array(table)) / exact < 4


def test_ranks_give_mann_and_whitneys_p_value():
    rng = np.random.default_rng(0)
    arms = (rng.random(5_000) < 0.3).astype(int)
    values = rng.lognormal(0.25 * arms, 2) * (rng.random(5_000) < 0.9)
    expected = stats.mannwhitneyu(values[arms == 0], values[arms == 1]).pvalue
    assert expected < 0.01
    assert 0.8 < values_p_value(values, arms, 2, by_ranks=True) / expected < 2


@pytest.mark.parametrize("by_ranks", [True, False])
def test_rare_and_skewed_values_in_a_small_arm_keep_the_level(by_ranks):
    rng, runs = np.random.default_rng(1), 3_000
    values = np.append(np.zeros(570), rng.lognormal(0, 2, 30))
    found = np.array([values_p_value(values, rng.binomial(1, 0.05, 600), 2, by_ranks=by_ranks) for _ in range(runs)])
    assert stats.binomtest(int((found < 0.004).sum()), runs, 0.004, "greater").pvalue > RISK


def test_agreement_counts_pairs_and_keeps_its_level():
    rng, runs = np.random.default_rng(2), 2_000
    groups, found = np.repeat(np.arange(60), rng.integers(1, 6, 60)), []
    for _ in range(runs):
        table = cross_table(rng.binomial(1, 0.2, len(groups)), 2, groups, 60)
        found.append(agreement(table, table.sum(axis=1, keepdims=True)).p_value)
    assert stats.binomtest(int((np.array(found) < 0.01).sum()), runs, 0.01, "greater").pvalue > RISK
    pure = np.array([[4, 0, 2, 0], [0, 4, 0, 2]])
    assert agreement(pure, pure.sum(axis=1, keepdims=True)) == pytest.approx((1, 5 / 11, (5 / 11) ** 6))
