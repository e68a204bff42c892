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

from aavalid.analysis.prepared import Subject
from aavalid.model.metric_data import Factor, MetricData
from aavalid.model.settings import MetricSettings
from aavalid.stats.methods.ranks import add_ranked

ALTERNATIVES = ["two-sided", "greater", "less"]
splits = given(seed=st.integers(0, 10_000), share=st.floats(0.1, 0.9), alternative=st.sampled_from(ALTERNATIVES))


def subject_of(values, denominators=None, event_squares=None, covariates=None, **settings):
    names = (
        {"numerator": "x", "denominator": "y"}
        if denominators is not None and "per" not in settings
        else {"column": "x"}
    )
    data = MetricData(values, denominators, event_squares, covariates=covariates or {})
    return Subject.of(data, MetricSettings(**names, covariates=list(covariates or {}), **settings))


def arm_counts(distinct, values, treated):
    """How many of each distinct value's IDs are in each arm."""
    rows = np.argsort(distinct)[np.searchsorted(np.sort(distinct), values)]
    return np.array([np.bincount(rows[arm], minlength=len(distinct)) for arm in (~treated, treated)])


def ours(subject, values, treated):
    counts = arm_counts(subject.uncapped.values, values, treated)
    columns = np.vstack([np.ones(counts.shape[1]), subject.test.columns(slice(None))])
    estimates = subject.test.from_sums((counts @ columns.T)[..., None]).estimates()
    return estimates.p_values()[0], estimates.differences[0]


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
        assert ours(subject_of(values, alternative=alternative), values, treated) == t_test(
            values, treated, alternative
        )
        student = subject_of(values, alternative=alternative, test="student")
        assert ours(student, values, treated) == t_test(values, treated, alternative, equal_var=True)


@splits
def test_values_near_a_billion_with_variance_one(seed, share, alternative):
    rng, treated = draw(seed, share)
    values = 1e9 + rng.normal(size=400)
    assert ours(subject_of(values, alternative=alternative), values, treated) == t_test(
        values - 1e9, treated, alternative
    )


@splits
def test_proportions(seed, share, alternative):
    rng, treated = draw(seed, share)
    values = (rng.random(400) < 0.3).astype(float)
    side = {"greater": "larger", "less": "smaller"}.get(alternative, alternative)
    arms = values[treated], values[~treated]
    _, expected = proportions_ztest([arm.sum() for arm in arms], [len(arm) for arm in arms], alternative=side)
    assert ours(subject_of(values, test="z", alternative=alternative), values, treated)[0] == pytest.approx(expected)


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
        subject = subject_of(values, alternative=alternative, **settings)
        assert ours(subject, values, treated) == t_test(expected, treated, alternative)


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
    found, _ = ours(subject_of(values, test="skew_corrected", alternative=alternative), values, treated)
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
    subject = subject_of(spend, orders, alternative=alternative)
    assert ours(subject, spend, treated) == delta_method(spend, orders, treated, alternative)
    capped = [np.minimum(column, np.quantile(column, 0.95)) for column in (spend, orders)]
    assert ours(subject.changed(cap="p95"), spend, treated) == delta_method(*capped, treated, alternative)


@splits
def test_naive_events(seed, share, alternative):
    rng, treated = draw(seed, share)
    ids = np.repeat(np.arange(400), 1 + rng.poisson(2, 400))
    events = pd.Series(rng.lognormal(size=len(ids))).groupby(ids)
    sums, counts, squares = (
        np.array(each, float) for each in (events.sum(), events.size(), events.var(ddof=0) * events.size())
    )
    subject = subject_of(sums, counts, squares, per="event", test="naive", alternative=alternative)
    assert ours(subject, sums, treated) == t_test(events.obj.to_numpy(), treated[ids], alternative)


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
        "plan": Factor(frame.plan.to_numpy(np.int32), tuple("abcd")),
        "tier": Factor(frame.tier.to_numpy(np.int32), tuple("xyz")),
    }
    spend, orders = frame.spend.to_numpy(), frame.orders.to_numpy()
    residuals = smf.ols("spend ~ I(before - 1e6) + C(plan) + C(tier)", frame).fit().resid.to_numpy()
    assert ours(subject_of(spend, covariates=covariates), spend, treated) == t_test(residuals, treated, "two-sided")
    frame["linear"] = spend - spend.sum() / orders.sum() * orders
    fitted = smf.ols("linear ~ I(before - 1e6) + C(plan) + C(tier)", frame).fit().fittedvalues.to_numpy()
    ratio = subject_of(spend, orders, covariates=covariates)
    assert ours(ratio, spend, treated) == delta_method(spend - fitted, orders, treated, "two-sided")


@splits
def test_mann_whitney_with_ties(seed, share, alternative):
    rng, treated = draw(seed, share)
    values, enrolled = rng.lognormal(size=400).round(1), rng.random(400) < 0.5
    test = subject_of(values, test="mann_whitney", alternative=alternative).test
    control, treatment = arm_counts(test.values, values, treated)
    everyone = np.array([[control.sum()], [treatment.sum()], [treatment @ test.ranks], [test.counts @ test.ranks**2]])
    some = np.zeros((4, 1))
    add_ranked(*arm_counts(test.values, values[enrolled], treated[enrolled])[..., None], some)
    for sums, rows in [(everyone, True), (some, enrolled)]:
        arms = values[treated & rows], values[~treated & rows]
        expected = stats.mannwhitneyu(*arms, alternative=alternative, method="asymptotic")
        found = test.from_sums(sums).estimates()
        assert found.p_values()[0] == pytest.approx(expected.pvalue)
        assert found.differences[0] == pytest.approx(expected.statistic / len(arms[0]) / len(arms[1]) - 0.5)


def quantile_estimates(values, treated, **settings):
    test, arms = subject_of(values, **settings).test, (values[~treated], values[treated])
    sizes = np.array([[len(arm)] for arm in arms])
    ranks = test.ranks(sizes)
    searched = [
        np.sort(np.concatenate([arm for arm, used in zip(arms, uses, strict=True) if used])) for uses in test.arms
    ]
    found = np.array([rows[rank] for rows, rank in zip(searched, ranks, strict=True)])
    above = np.array([[[(arm > value).sum()] for value in found] for arm in arms])
    estimates = test.from_order_statistics(sizes, ranks, found, above).estimates()
    quantiles = [np.quantile(arm, settings["quantile"]) for arm in arms]
    assert estimates.differences[0] == pytest.approx(quantiles[1] - quantiles[0], abs=1e-12)
    return estimates.p_values()[0]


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
