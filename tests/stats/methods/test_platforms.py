"""On one and the same assignment, against gbstats, statsmodels, SciPy and published values."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from gbstats.bayesian.tests import EffectBayesianABTest, EffectBayesianConfig, GaussianPrior
from gbstats.frequentist.tests import FrequentistConfig, SequentialConfig, SequentialTwoSidedTTest, TwoSidedTTest
from gbstats.models import statistics
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from aavalid.stats.rules.group_sequential import bounds
from tests.stats.given_arms import on_arms

EXACT = {"rel": 1e-8, "abs": 1e-10}
Z = stats.norm.ppf(0.975)


def mean(rows):
    return statistics.SampleMeanStatistic(n=len(rows), sum=rows.x.sum(), sum_squares=(rows.x**2).sum())


def proportion(rows):
    return statistics.ProportionStatistic(n=len(rows), sum=rows.x.sum())


def ratio(rows):
    return statistics.RatioStatistic(
        n=len(rows),
        m_statistic=mean(rows),
        d_statistic=mean(rows.assign(x=rows.y)),
        m_d_sum_of_products=rows.x @ rows.y,
    )


def quantile_fields(rows, share):
    reach = Z * np.sqrt(share * (1 - share) / len(rows))
    lower, middle, upper = rows.x.quantile([share - reach, share, share + reach])
    values = {"quantile_lower": lower, "quantile_hat": middle, "quantile_upper": upper}
    return values | {"n": len(rows), "n_star": len(rows), "nu": share}


def quantile(rows):
    return statistics.QuantileStatistic(**quantile_fields(rows, 0.9))


def event_quantile(rows):
    fields = quantile_fields(rows, 0.9)
    below, events = (rows.x <= fields["quantile_hat"]).groupby(rows.id).sum(), rows.groupby("id").size()
    return statistics.QuantileClusteredStatistic(
        **fields,
        main_sum=below.sum(),
        main_sum_squares=below @ below,
        denominator_sum=events.sum(),
        denominator_sum_squares=events @ events,
        main_denominator_sum_product=below @ events,
        n_clusters=len(events),
    )


def cases(rng):
    amounts, ids = rng.lognormal(2, 1, 1_500), np.repeat(np.arange(600), 1 + rng.poisson(3, 600))
    events = {"id": ids, "x": (rng.lognormal(size=600)[ids] * rng.gamma(3, 9, len(ids))).round(1)}
    return {
        "mean": ({"x": amounts}, {}, mean),
        "losses": ({"x": -amounts}, {"min_total": 0}, mean),
        "proportion": ({"x": (amounts > 8).astype(float)}, {}, proportion),
        "ratio": ({"x": amounts, "y": rng.poisson(2, 1_500)}, {"numerator": "x", "denominator": "y"}, ratio),
        "quantile": ({"x": amounts}, {"quantile": 0.9}, quantile),
        "event quantile": (events, {"quantile": 0.9, "per": "event"}, event_quantile),
    }


def twice_the_smaller_tail(result):
    return 2 * min(result.chance_to_win, 1 - result.chance_to_win)


@pytest.mark.parametrize("kind", cases(np.random.default_rng(0)))
@settings(max_examples=6)
@given(seed=st.integers(0, 999), share=st.floats(0.3, 0.7), effect=st.sampled_from(["absolute", "relative"]))
def test_each_rule_matches_gbstats(kind, seed, share, effect):
    rng = np.random.default_rng(seed)
    columns, keys, statistic = cases(rng)[kind]
    frame = pd.DataFrame(columns)
    treated = (rng.random(1_500) < share)[frame.get("id", frame.index)]
    arms, keys = (statistic(frame[~treated]), statistic(frame[treated])), keys | {"effect": effect}

    def ours(**rule):
        return on_arms(frame, treated, platform="growthbook", **keys, **rule)

    fixed = TwoSidedTTest(*arms, FrequentistConfig(difference_type=effect)).compute_result()
    assert ours(inference="fixed")[0] == pytest.approx(fixed.p_value, **EXACT)
    assert abs(ours(inference="fixed")[1]) == pytest.approx(abs(fixed.expected), **EXACT)
    config = SequentialConfig(difference_type=effect, sequential_tuning_parameter=800, alpha=0.1)
    sequential = SequentialTwoSidedTTest(*arms, config).compute_result().p_value
    assert ours(inference="sequential", tuning=800, alpha=0.1)[0] == pytest.approx(sequential, **EXACT)
    for prior_sd in (None, 0.05):
        prior = GaussianPrior(0, (prior_sd or 1) ** 2, proper=prior_sd is not None)
        result = EffectBayesianABTest(*arms, EffectBayesianConfig(difference_type=effect, prior_effect=prior))
        assert ours(prior_sd=prior_sd)[0] == pytest.approx(twice_the_smaller_tail(result.compute_result()), **EXACT)


def with_moments(count, sums, products, rng):
    """Two columns with exactly these sums and sums of products."""
    noise = rng.normal(size=(count, 2))
    noise -= noise.mean(axis=0)
    white = noise @ np.linalg.inv(np.linalg.cholesky(noise.T @ noise)).T
    return white @ np.linalg.cholesky(products - np.outer(sums, sums) / count).T + np.divide(sums, count)


@pytest.mark.parametrize(
    ("keys", "p_value"),
    [
        ({}, 0.03001760),
        ({"effect": "relative"}, 0.04830180),
        ({"effect": "relative", "inference": "sequential"}, 0.46376560),
        ({"platform": "growthbook"}, 2 * (1 - 0.97591452)),
        ({"platform": "growthbook", "prior_sd": 0.3}, 2 * (1 - 0.96940794)),
        ({"effect": "relative", "covariates": "before"}, 0.06102809),
    ],
)
def test_answers_that_gbstats_gave(keys, p_value):
    """The last is from after its fix of the relative CUPED variance, which its release on PyPI lacks."""
    rng = np.random.default_rng(0)
    control = with_moments(1_000, [10_000, 2_000], np.array([[500_000, 50_000], [50_000, 9_000]]), rng)
    treatment = with_moments(1_100, [13_200, 2_300], np.array([[700_000, 62_000], [62_000, 10_500]]), rng)
    frame = pd.DataFrame(np.vstack([control, treatment]), columns=["x", "before"])
    assert on_arms(frame, frame.index >= 1_000, **keys)[0] == pytest.approx(p_value, abs=2e-8)


def test_group_sequential_bounds_are_the_published_ones():
    progress = np.arange(1, 6) / 5
    found = bounds(progress, np.sqrt(progress[:-1] / progress[1:]), 0.05, 2)
    assert found == pytest.approx([3.0902, 2.7141, 2.4727, 2.2798, 2.1140], abs=1e-4)


@pytest.mark.parametrize("sides", [1, 2])
def test_group_sequential_bounds_spend_alpha_by_the_calendar_however_information_grows(sides):
    progress = np.arange(7, 41) / 40
    information = progress**1.5
    walks = (np.random.default_rng(0).normal(size=(100_000, 34)) * np.sqrt(np.diff(information, prepend=0))).cumsum(1)
    z = (np.abs(walks) if sides == 2 else walks) / np.sqrt(information)
    limits = bounds(progress, np.sqrt(information[:-1] / information[1:]), 0.1, sides)
    assert np.maximum.accumulate(z > limits, axis=1).mean(axis=0) == pytest.approx(0.1 * progress**2, abs=0.004)


def test_statsig_takes_welchs_test_only_below_100_degrees_of_freedom():
    rng = np.random.default_rng(0)
    for size, is_normal in [(60, False), (4_000, True)]:
        values, treated = rng.lognormal(size=size) * (rng.random(size) < 0.7), rng.random(size) < 0.5
        capped = np.minimum(values, np.quantile(values[values > 0], 0.999))
        welch = stats.ttest_ind(capped[treated], capped[~treated], equal_var=False)
        expected = 2 * stats.norm.sf(abs(welch.statistic)) if is_normal else welch.pvalue
        assert on_arms({"x": values}, treated, platform="statsig")[0] == pytest.approx(expected, **EXACT)


@pytest.mark.parametrize(
    ("platform", "control", "treatment", "is_shown"),
    [
        ("growthbook", [149.0, 0], [100.0, 1], False),
        ("growthbook", [149.0, 1], [100.0, 1], True),
        ("growthbook", [149.0, 1], [0.0, 0], False),
        ("posthog", [*range(49)], [*range(90)], False),
        ("posthog", [*range(50)], [*range(90)], True),
        ("posthog", [1] * 4 + [0] * 60, [1, 0] * 40, False),
        ("posthog", [1] * 5 + [0] * 60, [1, 0] * 40, True),
    ],
)
def test_a_platform_shows_nothing_below_its_minimum_of_data(platform, control, treatment, is_shown):
    p_value, _ = on_arms({"x": control + treatment}, [0] * len(control) + [1] * len(treatment), platform=platform)
    assert np.isfinite(p_value) == is_shown


def clusters(seed):
    rng = np.random.default_rng(seed)
    ids = np.repeat(np.arange(14), rng.integers(1, 60, 14))
    frame = pd.DataFrame({"id": ids, "x": rng.normal(size=14)[ids] + rng.normal(5, 1, len(ids))})
    return frame.assign(treated=rng.permutation(14)[ids] < 6)


@pytest.mark.parametrize("seed", range(3))
def test_cluster_robust_errors_are_statsmodels(seed):
    frame = clusters(seed)
    fit = smf.ols("x ~ treated", frame).fit(cov_type="cluster", cov_kwds={"groups": frame.id})
    found = on_arms(frame, frame.treated, per="event", test="cluster_robust")
    assert found == pytest.approx((fit.pvalues.iloc[1], fit.params.iloc[1]), **EXACT)


@pytest.mark.parametrize("seed", range(3))
def test_the_jackknife_leaves_out_each_cluster_in_turn(seed):
    frame = clusters(seed)
    whole, *others = (
        frame[frame.id != left_out].groupby("treated").x.mean().diff().iloc[1] for left_out in range(-1, 14)
    )
    expected = 2 * stats.t.sf(abs(whole) / np.sqrt(((np.array(others) - whole) ** 2).sum()), 13)
    assert on_arms(frame, frame.treated, per="event", test="jackknife") == pytest.approx((expected, whole), **EXACT)


@pytest.mark.parametrize("test", ["cluster_robust", "jackknife"])
def test_clusters_that_a_filter_empties_are_not_counted(test):
    frame = clusters(0).assign(kept=lambda rows: rows.id % 4 > 0)
    kept, keys = frame[frame.kept], {"per": "event", "test": test}
    assert on_arms(frame, frame.treated, filter="kept", **keys) == pytest.approx(on_arms(kept, kept.treated, **keys))


def test_the_stratified_test_on_pairs_is_the_paired_t_test():
    rng = np.random.default_rng(0)
    values = rng.normal(0, 9, (700, 1)) + rng.normal(size=(700, 2))
    frame = {"x": values.ravel(), "pair": np.repeat(np.arange(700), 2)}
    found, _ = on_arms(frame, [0, 1] * 700, test="stratified", strata="pair")
    assert found == pytest.approx(stats.ttest_rel(*values.T).pvalue, **EXACT)


@given(seed=st.integers(0, 999), share=st.floats(0.2, 0.8), quantile=st.sampled_from([0.3, 0.5, 0.95]))
@settings(max_examples=10)
def test_a_quantile_of_events_compares_shares_by_the_delta_method(seed, share, quantile):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(cases(rng)["event quantile"][0]).round()
    treated = (rng.random(600) < share)[frame.id]
    above = frame.assign(x=frame.x > frame.x.quantile(quantile, "lower"))
    keys = {"per": "event", "quantile": quantile}
    assert on_arms(frame, treated, **keys)[0] == pytest.approx(on_arms(above, treated, per="event")[0])
    independent = stats.chi2_contingency(pd.crosstab(above.x, treated), correction=False).pvalue
    assert on_arms(frame, treated, **keys, test="naive")[0] == pytest.approx(independent)
