"""Combinations of settings, against brute force in tests/oracle.py. Each gives a rate or an expected refusal."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import aavalid
from tests import oracle
from tests.stats.fits import RISK
from tests.stats.given_arms import estimates_on_arms, on_arms

IDS, DAYS, REPLICATES = 240, 3, 1_200
STATISTICS = [
    {"column": "x", "aggregate": "sum"},
    {"column": "x", "aggregate": "sum"},
    {"column": "x", "aggregate": "max"},
    {"numerator": "x", "denominator": "y", "aggregate": "sum"},
    {"column": "x", "per": "event"},
    {"column": "x", "aggregate": "sum", "quantile": 0.7},
]
CHOICES = [
    [{"cap": "p90"}, {"cap": "p99"}, {"cap": 60}, {"cap": "p95", "lower_cap": "p5", "cap_among": "nonzero"}],
    [{"transform": "log1p"}, {"test": "student"}, {"test": "mann_whitney"}, {"effect": "relative"}],
    [{"covariates": ["before"]}, {"covariates": ["plan"]}, {"covariates": ["before", "plan"]}],
    [{"inference": "sequential", "tuning": 200}, {"inference": "bayesian"}, {"alternative": "less"}],
    [{"looks": "daily"}],
    [{"split": "75/25"}, {"split": "40/30"}, {"split": "34/33/33"}, {"size": 160}],
    [{"assignment": "balanced"}, {"segments": ["region"]}],
]
LOOKS_WITH_CAPS_AND_COVARIATES = [
    statistic | {"looks": "daily", "cap": "p95", "covariates": ["before", "plan"]} | design
    for statistic in (STATISTICS[0], STATISTICS[3])
    for design in ({"split": "75/25"}, {"split": "40/30", "effect": "relative"}, {"size": 160, "segments": ["region"]})
]


def combination(seed):
    rng = np.random.default_rng(seed)
    keys = dict(STATISTICS[rng.integers(len(STATISTICS))])
    for options in CHOICES:
        keys |= options[rng.integers(len(options))] if rng.random() < 0.45 else {}
    return keys


def expected_refusal(keys):
    """Words of the error, by what the manual says can't go together."""
    is_ratio, test = "numerator" in keys or "per" in keys, keys.get("test")
    if "quantile" in keys and ("covariates" in keys or "cap" in keys or "transform" in keys):
        return "quantile"
    if test and (is_ratio or "quantile" in keys):
        return f"test: {test} doesn't compare"
    if test == "mann_whitney" and ("covariates" in keys or keys.get("inference") == "bayesian"):
        return "test: mann_whitney .* can't go with"
    return "transform" if is_ratio and "transform" in keys else None


def skewed_events(rng):
    """Skewed enough that rates differ from alpha, and from one analysis to another."""
    owners = np.repeat(np.arange(IDS), 1 + rng.poisson(1.5, IDS))
    before, plan = rng.lognormal(1, 1, IDS), rng.choice(["free", "pro", "team"], IDS)
    per_id = {"before": before, "plan": plan, "region": rng.choice(["north", "south"], IDS)}
    size = len(owners)
    x = (before * (1 + (plan == "team")))[owners] * rng.lognormal(0.5, 1, size) * (rng.random(size) < 0.8)
    time = np.datetime64("2026-03-02") + rng.choice(DAYS, size, p=[0.5, 0.3, 0.2])
    events = {"id": owners, "time": time, "x": x, "y": 1.0 + rng.poisson(1, size)}
    return pd.DataFrame(events | {name: column[owners] for name, column in per_id.items()})


def per_id_at_each_look(events, keys):
    days = np.unique(events.time)[0 if "looks" in keys else -1 :]
    for day in days:
        so_far = events[events.time <= day].groupby("id")
        frame = events.groupby("id")[["before", "plan", "region"]].first()
        frame["x"] = so_far.x.agg(keys.get("aggregate", "sum"))
        if "numerator" in keys or "per" in keys:
            frame["y"] = so_far.size() if "per" in keys else so_far.y.sum()
        yield frame


def assert_same_rate(ours, simulations, theirs):
    table = [[round(ours * simulations), round((1 - ours) * simulations)], [theirs.sum(), (~theirs).sum()]]
    assert stats.fisher_exact(table).pvalue > RISK


@pytest.mark.parametrize("keys", [*LOOKS_WITH_CAPS_AND_COVARIATES, *map(combination, range(50))], ids=str)
def test_a_combination_matches_brute_force(keys):
    rng = np.random.default_rng(1)
    events = skewed_events(rng)
    options = {"id": "id", "event_time": "time", "simulations": 2_000, "diagnose": False} | keys
    if refusal := expected_refusal(keys):
        with pytest.raises(aavalid.SettingsError, match=refusal):
            aavalid.validate(events, **options)
        return
    results, looks = aavalid.validate(events, **options), list(per_id_at_each_look(events, keys))
    result = results[-1]  # With segments, that of the south
    members = (looks[0].region == "south").to_numpy() if "segments" in keys else np.ones(IDS, bool)
    arms = oracle.random_arms(IDS, REPLICATES, rng, **keys)
    p_values, differences = oracle.analysed(looks, arms, members=members, **keys)

    # On the very same assignment, every look's p-value is the same.
    rows = events.id.to_numpy()
    alone = {key: value for key, value in keys.items() if key not in ("segments", "split", "size")}
    metric, estimates = estimates_on_arms(events, arms[0, rows], members[rows] if "segments" in keys else None, **alone)
    np.testing.assert_allclose(metric.rule.p_values(estimates)[:, 0], p_values[:, 0], rtol=1e-6)
    np.testing.assert_allclose(estimates.differences[:, 0], differences[:, 0], rtol=1e-6)

    # On their own assignments, the two agree within simulation error.
    significant = oracle.calls(p_values, differences, **keys) != 0
    assert_same_rate(result.false_positive_rate, result.simulations, significant)
    assert stats.ks_2samp(result.p_values.round(9), np.fmin.reduce(p_values).round(9)).pvalue > RISK
    assert stats.ks_2samp(result.differences.round(9), differences[-1].round(9)).pvalue > RISK

    json.dumps(result.to_dict(), allow_nan=False)
    assert result.catalog_metric in str(result)


@pytest.mark.parametrize("split", ["50/50", "30/30"])
def test_growthbook_caps_the_pre_period_at_the_metrics_own_cap(split):
    rng = np.random.default_rng(2)
    before = rng.lognormal(1, 1.5, IDS)
    frame = pd.DataFrame({"x": before * rng.lognormal(-0.5, 0.5, IDS)})
    days = np.datetime64("2026-03-02") + np.repeat([0, 1], IDS)
    events = pd.DataFrame({"id": np.tile(np.arange(IDS), 2), "time": days, "x": np.r_[before, frame.x]})
    keys = {"platform": "growthbook", "inference": "fixed", "effect": "absolute", "aggregate": "sum", "cap": "p95"}
    for arms in oracle.random_arms(IDS, 3, rng, split):
        cap = np.quantile(frame.x[arms >= 0], 0.95)
        capped = frame.assign(before=np.minimum(before, cap))
        expected = oracle.analysed([capped], arms[None], cap=cap, covariates=["before"])
        assert on_arms(events, np.tile(arms, 2), pre_period_days=1, **keys) == pytest.approx(expected.ravel())
