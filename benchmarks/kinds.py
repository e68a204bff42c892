"""Each kind of metric and test against Welch's on the same IDs, in CPU time, without diagnosis."""

import numpy as np
import pandas as pd

import aavalid
from benchmarks.timing import SPLITS, median_seconds, plain_seconds
from tests.oracle import welch

EVENTS = {"id": "id", "per": "event"}
KINDS = {
    "welch": {},
    "student": {"test": "student"},
    "z": {"test": "z", "column": "converted"},
    "mann_whitney": {"test": "mann_whitney"},
    "skew_corrected": {"test": "skew_corrected"},
    "one-sided": {"alternative": "greater"},
    "cap": {"cap": "p99"},
    "log1p": {"transform": "log1p"},
    "ratio": {"numerator": "x", "denominator": "orders"},
    "covariates": {"covariates": ["before", "country"]},
    "ratio with covariates": {"numerator": "x", "denominator": "orders", "covariates": ["before", "country"]},
    "aggregate, 3 events per ID": {"id": "id", "aggregate": "sum"},
    "delta, 3 events per ID": EVENTS,
    "naive, 3 events per ID": EVENTS | {"test": "naive"},
    "4 segments and the whole": {"segments": "country"},
    "34/33/33": {"split": "34/33/33"},
    "size 30,000": {"size": 30_000},
    "own test on sums": {"test": "tests.analysis.custom_tests:delta_on_sums"},
    "mood": {"quantile": 0.95},
    "price_bonett": {"quantile": 0.95, "test": "price_bonett"},
}
# Timed on 1,000 splits or fewer, and scaled.
SLOW_KINDS = {
    "size 2,000,000": {"size": 2_000_000, "simulations": 1_000},
    "mann_whitney at 10/10": {"test": "mann_whitney", "split": "10/10", "simulations": 250},
    "own test": {"test": "benchmarks.kinds:own_test", "simulations": 100},
}


def own_test(control, treatment):
    return welch(control["x"].to_numpy(), treatment["x"].to_numpy())


def main():
    rng = np.random.default_rng(2)
    for size in (20_000, 1_000_000):
        frame = pd.DataFrame({"x": rng.gamma(2, 20, size), "orders": rng.poisson(2, size)})
        frame["before"], frame["converted"] = frame.x + rng.normal(0, 30, size), rng.random(size) < 0.1
        frame["country"] = pd.Categorical.from_codes(rng.integers(0, 4, size), ["BR", "DE", "IN", "US"])
        events = pd.DataFrame({"id": rng.permutation(3 * size) // 3, "x": rng.gamma(2, 20, 3 * size)})
        seconds = {}
        for name, settings in (KINDS | SLOW_KINDS).items():
            if name != "own test" or size < 100_000:
                seconds[name] = _seconds(events if "id" in settings else frame, settings)
                print(f"{size:>9,} {name:<27}{1e3 * seconds[name]:9.1f} ms, {seconds[name] / seconds['welch']:7.2f}x")
        loop = plain_seconds(frame.x.to_numpy(), test=lambda *arms: np.ptp([np.quantile(arm, 0.95) for arm in arms]))
        for name in ("mood", "price_bonett"):
            print(f"{size:>9,} {name} is {loop / seconds[name]:,.0f}x a loop of numpy.quantile ({loop:.1f} s)")


def _seconds(frame, settings):
    """Per 10,000 splits, where more or fewer are run."""
    results = []
    seconds = median_seconds(lambda: results.extend(aavalid.validate(frame, "x", diagnose=False, **settings)), 3)
    return seconds * SPLITS / results[0].simulations
