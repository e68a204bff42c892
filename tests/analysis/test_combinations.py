"""Any mix of settings, on small and awkward data, is refused with a reason or gives results that can be shown."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest

import aavalid
from aavalid.stats.methods import METHODS

CUSTOM = "tests.analysis.custom_tests"
STATISTICS = [
    *({"column": "x", "aggregate": name} for name in ("sum", "sum", "count", "any", "max", "mean")),
    {"numerator": "x", "denominator": "y", "aggregate": "sum"},
    {"column": "x", "per": "event"},
    {"column": "x", "per": "event", "quantile": 0.8},
    {"column": "x", "aggregate": "sum", "quantile": 0.5},
]
CHOICES = {
    "test": [*METHODS, f"{CUSTOM}:delta_on_sums"],
    "cap": ["p90", "p99.9", 20],
    "lower_cap": ["p5", 0],
    "cap_among": ["nonzero"],
    "transform": ["log1p"],
    "covariates": ["before", "plan", ["before", "plan", "tier"]],
    "pre_period_days": [5],
    "effect": ["relative"],
    "inference": ["sequential", "group_sequential", "bayesian"],
    "platform": ["growthbook", "posthog", "eppo", "statsig"],
    "looks": ["daily", "daily", "weekly"],
    "alternative": ["less", "greater"],
    "assignment": ["balanced"],
    "strata": ["tier", ["tier", "plan"], "pair"],
    "split": ["90/10", "10/10", "34/33/33", "10/10/5", "1/2"],
    "size": [20, 300, 5_000],
    "segments": ["plan"],
    "arm": ["arm"],
}


def awkward_events(rng):
    ids = int(rng.choice([3, 12, 70, 400, 400, 1_500]))
    owners = np.repeat(np.arange(ids), 1 + rng.poisson(rng.choice([0, 2]), ids))
    size = len(owners)
    values = [
        rng.lognormal(2, 1.5, size),
        rng.poisson(0.3, size),
        rng.random(size) < 0.03,
        rng.normal(0, 5, size),
        np.r_[rng.gamma(3, 3, size - 1), 1e9],
        np.full(size, 3.0),
    ][rng.integers(6)]
    per_id = {
        "before": rng.normal(size=ids),
        "plan": rng.choice(["a", "b"], ids),
        "tier": rng.choice(list("xyz"), ids),
        "pair": np.arange(ids) // 2,
        "arm": np.array(["control", "new"])[np.arange(ids) % 2],
    }
    days = rng.choice([0, 4, 5, 6, 9], size, p=[0.01, 0.09, 0.3, 0.3, 0.3])
    events = {"id": owners, "time": np.datetime64("2026-03-02") + days, "x": values, "y": rng.poisson(1, size)}
    return pd.DataFrame(events | {name: column[owners] for name, column in per_id.items()})


def try_one(seed, diagnose=False):
    rng = np.random.default_rng(seed)
    while True:
        keys = {key: options[rng.integers(len(options))] for key, options in CHOICES.items() if rng.random() < 0.25}
        keys |= STATISTICS[rng.integers(len(STATISTICS))]
        frame = awkward_events(rng)
        frame = frame if "arm" in keys else frame.drop(columns="arm")
        try:
            with warnings.catch_warnings(action="error", category=RuntimeWarning):
                return keys, aavalid.validate(
                    frame, id="id", event_time="time", simulations=200, diagnose=diagnose, **keys
                )
        except aavalid.SettingsError:
            continue


@pytest.mark.parametrize("seed", [*range(50), 539])
def test_any_combination(seed):
    keys, results = try_one(seed)
    for result in results:
        assert result.reason or result.false_positive_rate is not None, keys
        json.dumps(result.to_dict(), allow_nan=False)
        assert result.catalog_metric in str(result)
    assert "<div" in results._repr_html_()
