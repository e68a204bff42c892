"""Poisson weights against SciPy's distribution."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from aavalid.stats.engine.poisson import poisson_counts, poisson_sums
from tests.stats.fits import assert_fits


def assert_poisson(weights, mean):
    support = np.arange(int(mean + 12 * np.sqrt(mean) + 30))
    assert_fits(np.bincount(weights.ravel(), minlength=len(support)), stats.poisson.pmf(support, mean))


@pytest.mark.parametrize("mean", [1e-4, 0.02, 0.75, 15, 900, 10_000, 10_001])
def test_weights_are_poisson_far_into_the_tails(mean):
    """So many draws see weights that are rarer than one cell of the table."""
    assert_poisson(poisson_counts(np.full(300, mean), 10_001, np.random.default_rng(0)), mean)


def test_each_row_has_its_own_mean_whether_tabulated_or_not():
    means = np.array([2.0] * 30 + [7.0] + [0.3] * 30 + [12_000.0])
    counts = poisson_counts(means, 5_000, np.random.default_rng(0))
    for mean in np.unique(means):
        assert_poisson(counts[means == mean], mean)


def test_weights_are_independent_between_units_and_replicates():
    weights = poisson_sums(np.eye(7), 0.9, 200_000, np.random.default_rng(0))[1:]
    held, chance = weights > 0, -np.expm1(-0.9)
    for seven in (held, held[0, :199_997].reshape(-1, 7).T):
        sizes = np.array([bin(subset).count("1") for subset in range(128)])
        assert_fits(np.bincount(2 ** np.arange(7) @ seven, minlength=128), chance**sizes * (1 - chance) ** (7 - sizes))


@given(rows=st.integers(1, 30), replicates=st.integers(1, 1_100), mean=st.floats(0.01, 40), seed=st.integers(0, 99))
def test_all_columns_get_the_same_weights(rows, replicates, mean, seed):
    values = np.random.default_rng(seed).normal(size=rows)
    sums = poisson_sums(np.vstack([values, np.eye(rows)]), mean, replicates, np.random.default_rng(seed))
    np.testing.assert_array_equal(sums[0], sums[2:].sum(axis=0))
    np.testing.assert_allclose(sums[1], values @ sums[2:], atol=1e-10)
