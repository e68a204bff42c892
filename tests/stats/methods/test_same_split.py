"""On one and the same split, each test's p-value against SciPy's or statsmodels'."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats._delta_method import NonlinearDeltaCov
from statsmodels.stats.proportion import proportions_ztest

from tests.stats.given_arms import on_arms

ALTERNATIVES = ["two-sided", "greater", "less"]
splits = given(seed=st.integers(0, 10_000), share=st.floats(0.1, 0.9), alternative=st.sampled_from(ALTERNATIVES))


def ours(values, treated, denominators=None, **settings):
    frame = {"x": values} | settings.pop("columns", {})
    if denominators is not None:
        frame, settings = frame | {"y": denominators}, settings | {"numerator": "x", "denominator": "y"}
    return on_arms(frame, treated, **settings)


def draw(seed, share, size=400):
    rng = np.random.default_rng(seed)
    return rng, rng.random(size) < share


def t_test(values, treated, alternative, **options):
    options = {"equal_var": False} | options
    found = stats.ttest_ind(values[treated], values[~treated], alternative=alternative, **options)
    return pytest.approx((found.pvalue, values[treated].mean() - values[~treated].mean()), rel=1e-8, abs=1e-12)


@splits
def test_welch_and_student(seed, share, alternative):
    rng, treated = draw(seed, share)
    for values in (rng.lognormal(size=400), rng.poisson(2, 400).astype(float), np.append(rng.normal(size=399), 1e12)):
        assert ours(values, treated, alternative=alternative) == t_test(values, treated, alternative)
        student = ours(values, treated, alternative=alternative, test="student")
        assert student == t_test(values, treated, alternative, equal_var=True)


@splits
def test_values_near_a_billion_with_variance_one(seed, share, alternative):
    rng, treated = draw(seed, share)
    values = 1e9 + rng.normal(size=400)
    assert ours(values, treated, alternative=alternative) == t_test(values - 1e9, treated, alternative)


@splits
def test_proportions(seed, share, alternative):
    rng, treated = draw(seed, share)
    values = (rng.random(400) < 0.3).astype(float)
    side = {"greater": "larger", "less": "smaller"}.get(alternative, alternative)
    arms = values[treated], values[~treated]
    _, expected = proportions_ztest([arm.sum() for arm in arms], [len(arm) for arm in arms], alternative=side)
    assert ours(values, treated, test="z", alternative=alternative)[0] == pytest.approx(expected)


@splits
def test_caps_and_logs(seed, share, alternative):
    rng, treated = draw(seed, share)
    values = (rng.lognormal(size=400) - 0.5) * (rng.random(400) < 0.6)
    buyers = values[values != 0]
    for settings, expected in [
        ({"cap": "p99"}, np.minimum(values, np.quantile(values, 0.99))),
        ({"cap": 3, "lower_cap": -0.1}, np.clip(values, -0.1, 3)),
        ({"cap": "p97.5", "lower_cap": "p2"}, np.clip(values, *np.quantile(values, [0.02, 0.975]))),
        ({"cap": "p90", "cap_among": "nonzero"}, np.minimum(values, np.quantile(buyers, 0.9))),
        ({"cap": 5, "transform": "log1p"}, np.log1p(np.minimum(values, 5))),
    ]:
        assert ours(values, treated, alternative=alternative, **settings) == t_test(expected, treated, alternative)


@splits
def test_skew_corrected(seed, share, alternative):
    rng, treated = draw(seed, share)
    values = rng.lognormal(size=400)
    welch = stats.ttest_ind(values[treated], values[~treated], equal_var=False)
    # The third cumulant of the difference, over its variance to the power 1.5; and Hall's cubic in its closed form.
    weights = np.where(treated, 1 / treated.sum(), -1 / (~treated).sum())
    skewness = stats.skew(values) * (weights**3).sum() / (weights**2).sum() ** 1.5
    corrected = (
        ((1 + skewness * welch.statistic / 3) ** 3 - 1) / skewness + skewness / 6
        if abs(skewness) > 1e-9
        else welch.statistic
    )
    tails = {"greater": stats.t.sf(corrected, welch.df), "less": stats.t.cdf(corrected, welch.df)}
    found, _ = ours(values, treated, test="skew_corrected", alternative=alternative)
    assert found == pytest.approx(tails.get(alternative, 2 * min(tails.values())), rel=1e-6)


def delta_method(numerators, denominators, treated, alternative):
    arms = []
    for arm in (treated, ~treated):
        pair = np.array([numerators[arm], denominators[arm]])
        ratio = NonlinearDeltaCov(lambda means: means[:1] / means[1:], pair.mean(axis=1), np.cov(pair))
        arms += [ratio.predicted()[0], np.sqrt(ratio.cov().item()), arm.sum()]
    found = stats.ttest_ind_from_stats(*arms, equal_var=False, alternative=alternative)
    return pytest.approx((found.pvalue, arms[0] - arms[3]), rel=1e-7, abs=1e-12)


@splits
def test_ratios(seed, share, alternative):
    rng, treated = draw(seed, share)
    orders = rng.poisson(1.5, 400).astype(float)
    spend = rng.gamma(orders + 0.01, 30)
    assert (orders == 0).any()
    assert ours(spend, treated, orders, alternative=alternative) == delta_method(spend, orders, treated, alternative)
    capped = [np.minimum(column, np.quantile(column, 0.95)) for column in (spend, orders)]
    assert ours(spend, treated, orders, alternative=alternative, cap="p95") == delta_method(
        *capped, treated, alternative
    )


@splits
def test_naive_events(seed, share, alternative):
    rng, treated = draw(seed, share)
    ids = np.repeat(np.arange(400), 1 + rng.poisson(2, 400))
    events = rng.lognormal(size=len(ids))
    found = on_arms({"id": ids, "x": events}, treated[ids], per="event", test="naive", alternative=alternative)
    assert found == t_test(events, treated[ids], alternative)


@pytest.mark.parametrize("seed", range(4))
def test_covariates(seed):
    rng, treated = draw(seed, 0.3)
    frame = pd.DataFrame(
        {"before": 1e6 + rng.lognormal(size=400), "plan": rng.integers(0, 4, 400), "tier": rng.integers(0, 3, 400)}
    )
    frame["orders"] = 1.0 + rng.poisson(1, 400)
    frame["spend"] = frame.orders * (frame.before - 1e6 + frame.plan + rng.normal(size=400))
    covariates = {
        "before": frame.before.to_numpy(),
        "twice": 2 * frame.before.to_numpy(),
        "plan": frame.plan.astype(str),
        "tier": frame.tier.astype(str),
    }
    adjusting = {"columns": covariates, "covariates": list(covariates)}
    spend, orders = frame.spend.to_numpy(), frame.orders.to_numpy()
    residuals = smf.ols("spend ~ I(before - 1e6) + C(plan) + C(tier)", frame).fit().resid.to_numpy()
    assert ours(spend, treated, **adjusting) == t_test(residuals, treated, "two-sided")
    frame["linear"] = spend - spend.sum() / orders.sum() * orders
    fitted = smf.ols("linear ~ I(before - 1e6) + C(plan) + C(tier)", frame).fit().fittedvalues.to_numpy()
    assert ours(spend, treated, orders, **adjusting) == delta_method(spend - fitted, orders, treated, "two-sided")


@splits
def test_mann_whitney_with_ties(seed, share, alternative):
    rng, treated = draw(seed, share)
    values, enrolled = rng.lognormal(size=400).round(1), rng.random(400) < 0.5
    for rows, settings in [(True, {}), (enrolled, {}), (enrolled, {"cap": "p80"})]:
        tested = np.minimum(values, np.quantile(values[rows], 0.8)) if settings else values
        arms = tested[treated & rows], tested[~treated & rows]
        expected = stats.mannwhitneyu(*arms, alternative=alternative, method="asymptotic")
        found = ours(values, np.where(rows, treated, -1), test="mann_whitney", alternative=alternative, **settings)
        assert found == pytest.approx((expected.pvalue, expected.statistic / len(arms[0]) / len(arms[1]) - 0.5))


def quantile_estimates(values, treated, **settings):
    p_value, difference = ours(values, treated, **settings)
    quantiles = [np.quantile(values[arm], settings["quantile"]) for arm in (~treated, treated)]
    assert difference == pytest.approx(quantiles[1] - quantiles[0], abs=1e-12)
    return p_value


@splits
def test_mood(seed, share, alternative):
    rng, treated = draw(seed, share, 2_000)
    values = rng.lognormal(size=2_000).round(2)
    median = stats.median_test(values[treated], values[~treated], correction=False).pvalue
    assert quantile_estimates(values, treated, quantile=0.5) == pytest.approx(median)
    above = values > np.quantile(values, 0.95)
    side = {"greater": "larger", "less": "smaller"}.get(alternative, alternative)
    _, expected = proportions_ztest(
        [above[treated].sum(), above[~treated].sum()], [treated.sum(), (~treated).sum()], alternative=side
    )
    assert quantile_estimates(values, treated, quantile=0.95, alternative=alternative) == pytest.approx(expected)


@pytest.mark.parametrize("quantile", [0.5, 0.95])
@pytest.mark.parametrize("seed", range(3))
def test_price_bonett(seed, quantile):
    rng, treated = draw(seed, 0.3, 2_000)
    values, variance = rng.lognormal(size=2_000), 0
    for arm in (values[treated], values[~treated]):
        low, high = stats.quantile_test(arm, p=quantile).confidence_interval()
        coverage = stats.binom.pmf(np.arange((arm <= low).sum(), (arm <= high).sum()), len(arm), quantile).sum()
        variance += ((high - low) / np.ptp(stats.norm.interval(coverage))) ** 2
    z = (np.quantile(values[treated], quantile) - np.quantile(values[~treated], quantile)) / np.sqrt(variance)
    found = quantile_estimates(values, treated, quantile=quantile, test="price_bonett")
    assert found == pytest.approx(2 * stats.norm.sf(abs(z)))
