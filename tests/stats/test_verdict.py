import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from aavalid.stats.classic import classic_tests
from aavalid.stats.limits import Limits
from aavalid.stats.methods.base import Estimates
from aavalid.stats.rules.base import Rule, RuleOptions
from aavalid.stats.sample import collapse, distinct_rows, percentile
from aavalid.stats.verdict import Promise, judge, wilson


def judged(lower, higher, splits=40_000, undefined=0, rest=(0.05, 1), alternative="two-sided", limits=None):
    """Evenly spread p-values, with the given shares significant in each direction."""
    losses, wins = round(lower * splits), round(higher * splits)
    others = splits - losses - wins - undefined
    p_values = np.r_[np.linspace(0, 0.049, losses + wins), np.linspace(*rest, others), np.full(undefined, np.nan)]
    calls = np.repeat([-1, 1, 0], [losses, wins, splits - losses - wins])
    return judge(p_values, calls, Promise(0.05, alternative), limits or Limits())


@pytest.mark.parametrize(
    ("found", "verdict", "failure"),
    [
        (judged(0.025, 0.025), "valid", None),
        (judged(0.019, 0.019), "valid", None),
        (judged(0.033, 0.033), "borderline", "inflated"),
        (judged(0.015, 0.015), "borderline", "conservative"),
        (judged(0.042, 0.013), "borderline", "lopsided"),
        (judged(0.038, 0.038), "borderline", "inflated"),  # Over the limit, but its interval is not wholly so.
        (judged(0.045, 0.045), "invalid", "inflated"),
        (judged(0.145, 0.001), "invalid", "inflated"),
        (judged(0.047, 0.002), "invalid", "lopsided"),
        (judged(0.008, 0.008), "invalid", "conservative"),
        (judged(0, 0), "invalid", "conservative"),
        (judged(0.025, 0.025, rest=(0.05, 0.93)), "borderline", "non_uniform"),
        (judged(0.025, 0.025, rest=(0.3, 0.4)), "invalid", "non_uniform"),
        (judged(0.025, 0.025, undefined=400), "valid", None),
        (judged(0.025, 0.025, undefined=401), "untestable", None),
        (judged(0.025, 0.025, splits=200), "borderline", None),
        (judged(0, 0.05, alternative="greater"), "valid", None),
        (judged(0.09, 0, alternative="less"), "invalid", "inflated"),
        (judged(0.033, 0.033, limits=Limits(valid_rate=(0.6, 1.4))), "valid", None),
    ],
)
def test_the_bands(found, verdict, failure):
    assert (found.verdict, found.failure) == (verdict, failure)


def test_only_an_interval_across_a_limit_that_matters_asks_for_more_splits():
    assert judged(0.025, 0.025, splits=10_000).is_settled
    assert not judged(0.02, 0.02, splits=10_000).is_settled
    assert not judged(0.037, 0.037, splits=10_000).is_settled
    assert judged(0.037, 0.037, splits=10_000, rest=(0.3, 0.4)).is_settled
    assert judged(0.0155, 0.0155, splits=10_000).is_settled


def test_undefined_splits_are_left_out_of_the_rates():
    assert judged(0.025, 0.025, undefined=400).rate.estimate == 2_000 / 39_600


@given(arrays(float, st.integers(1, 200), elements=st.floats(0, 1)))
def test_the_distance_is_scipys(p_values):
    found = judge(p_values, p_values < 0.05, Promise(0.05), Limits())
    assert found.distance.estimate == pytest.approx(stats.kstest(p_values, "uniform", method="asymp").statistic)


@given(st.integers(0, 500), st.integers(1, 10_000))
def test_the_interval_is_scipys(count, others):
    expected = stats.binomtest(count, count + others).proportion_ci(0.99, "wilson")
    assert wilson(count, count + others) == pytest.approx(expected, abs=1e-12)


@given(st.integers(0, 99), st.sampled_from(["two-sided", "greater", "less"]), st.floats(0.001, 0.25))
def test_a_call_has_the_sign_of_a_significant_statistic(seed, alternative, alpha):
    rng = np.random.default_rng(seed)
    t, rule = np.append(2 * rng.normal(size=500), np.nan)[None], Rule(RuleOptions(alpha, alternative))
    estimates = Estimates(t, t, (t, t), np.where(rng.random(t.shape) < 0.1, np.inf, rng.uniform(1, 50, t.shape)))
    np.testing.assert_array_equal(rule.calls(estimates), np.sign(np.nan_to_num(t)) * (rule.p_values(estimates) < alpha))


def test_classic_tests_use_200_splits_and_repeat_only_uniformity():
    rng = np.random.default_rng(0)
    differences, uniform, piled = 1e-30 * rng.normal(size=1_000), rng.random(200), np.full(200, 0.32)
    found = classic_tests(np.r_[piled, uniform, piled], differences)
    assert found.zero.p_value == pytest.approx(stats.ttest_1samp(1e30 * differences[:200], 0).pvalue)
    assert found.normality.p_value == pytest.approx(stats.shapiro(1e30 * differences[:200]).pvalue)
    assert found.uniformity.p_value == pytest.approx(stats.kstest(uniform, "uniform").pvalue)
    assert not classic_tests(np.r_[piled, piled, uniform], differences).uniformity.passed


tables = arrays(
    float, st.tuples(st.integers(1, 3), st.integers(1, 60)), elements=st.sampled_from([0, 1, 2.5, -3, 1e20])
)


@given(tables, st.randoms())
def test_collapsing_keeps_every_row_and_forgets_their_order(table, random):
    rows, counts = distinct_rows(list(table))
    assert sorted(map(tuple, np.repeat(table[:, rows], counts, axis=1).T)) == sorted(map(tuple, table.T))
    assert len(counts) == len(set(map(tuple, table.T)))
    shuffled, ones = table[:, random.sample(range(table.shape[1]), table.shape[1])], np.ones(table.shape[1], int)
    for again, totals in (distinct_rows(list(shuffled)), distinct_rows(list(shuffled), ones)):
        np.testing.assert_array_equal(np.vstack([shuffled[:, again], totals]), np.vstack([table[:, rows], counts]))
    for found in (collapse(table[0]), collapse(shuffled[0], ones)):
        np.testing.assert_array_equal(found, np.unique(table[0], return_counts=True))


@given(st.lists(st.tuples(st.integers(-50, 50), st.integers(1, 9)), min_size=1), st.floats(0, 1))
def test_percentiles_are_numpys(rows, share):
    values, counts = np.array(rows).T
    expected = np.quantile(np.repeat(values, counts), share)
    assert percentile(values.astype(float), counts, share) == pytest.approx(expected, abs=1e-9)
