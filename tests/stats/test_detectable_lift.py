"""The detectable lift, injected into the raw values by brute force, must be found in 80% of experiments."""

import numpy as np
import pandas as pd
import pytest

import aavalid
from tests import oracle

IDS = 1_000


def ids_with(shape, rng, ids=IDS):
    before = rng.lognormal(2, 1.2, ids)
    x = before * rng.lognormal(0, 0.6, ids)
    x = rng.poisson(x / 20).astype(float) if shape == "counts" else x
    frame = pd.DataFrame({"x": x * (rng.random(ids) < 0.4) if shape == "sparse" else x, "before": before})
    return frame.assign(y=1.0 + rng.poisson(np.sqrt(before))) if shape == "ratio" else frame


def real_power(frame, keys, rng, replicates):
    columns = {"numerator": "x", "denominator": "y"} if "y" in frame else {"column": "x"}
    (result,) = aavalid.validate(frame, **columns, **keys, diagnose=False)
    sign = -1 if keys.get("alternative") == "less" else 1
    arms = oracle.random_arms(len(frame), replicates, rng, **keys)
    lift, mean, persistence = (
        sign * result.sensitivity.detectable_lift,
        frame.x.mean(),
        1 - frame.x.mean() / frame.x.var(),
    )

    def more_events(x):
        return x + rng.poisson(lift * (mean + persistence * (x - mean)))

    found = oracle.analysed([frame], arms, lift if (frame.x % 1).any() else more_events, **keys)
    return np.mean(oracle.calls(*found, **keys) == sign)


@pytest.mark.parametrize(
    ("shape", "keys"),
    [
        ("dense", {"cap": "p99", "split": "90/10"}),
        ("dense", {"cap": "p95"}),
        ("dense", {"cap": 60, "split": "10/90"}),
        ("dense", {"cap": "p99", "split": "20/20", "effect": "relative"}),
        ("dense", {"cap": "p99", "split": "90/10", "covariates": ["before"]}),
        ("dense", {"cap": "p99", "split": "90/10", "alternative": "less"}),
        ("dense", {"cap": "p99", "split": "90/10", "size": 400}),
        ("dense", {"split": "90/10", "covariates": ["before"]}),
        ("sparse", {"transform": "log1p", "split": "90/10"}),
        ("sparse", {"cap": "p99", "cap_among": "nonzero", "split": "80/20"}),
        ("counts", {"cap": "p99", "split": "90/10"}),
        ("counts", {"transform": "log1p", "split": "90/10"}),
        ("dense", {"test": "mann_whitney", "cap": "p90", "split": "90/10"}),
        ("ratio", {"cap": "p99", "split": "90/10"}),
    ],
)
def test_the_quoted_lift_has_80_percent_power(shape, keys):
    rng = np.random.default_rng(0)
    assert real_power(ids_with(shape, rng), keys, rng, 3_000) == pytest.approx(0.8, abs=0.03)


def test_a_large_table_gives_the_lift_of_its_copies():
    """Above 10,000 distinct rows, the lift's effect is worked out on a sample of them."""
    rng = np.random.default_rng(0)
    copies = np.repeat(rng.lognormal(2, 1.5, 4_000), 20)
    equal, distinct = (
        aavalid.validate({"x": x}, "x", cap="p99", split="90/10", diagnose=False)[0].sensitivity.detectable_lift
        for x in (copies, copies * (1 + 1e-9 * rng.random(len(copies))))
    )
    assert distinct == pytest.approx(equal, rel=0.04)
