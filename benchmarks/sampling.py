"""`sample_ids` against reading every ID, on data where a plain sample is wrong."""

import tempfile
from datetime import date
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from aavalid.analysis.checks import analyse
from aavalid.model.catalog import Catalog
from aavalid.sources.warehouse.extract import extract

IDS, SAMPLE_IDS, DATA_SETS = 1_000_000, 20_000, 3
AS_OF = date(2025, 1, 1)
UNEVEN = {"splits": "90/10"}
METRICS = {
    "lognormal, sigma 3": {"column": "lognormal"} | UNEVEN,
    "Pareto, 1.8": {"column": "pareto"} | UNEVEN,
    "Pareto, 1.2, as a lift": {"column": "wild", "effect": "relative"},
    "Pareto, 1.8, size 20,000": {"column": "pareto", "size": 20_000} | UNEVEN,
    "Pareto, 1.8, cap p99.9": {"column": "pareto", "cap": "p99.9", "size": 20_000} | UNEVEN,
    "0.02% buyers": {"column": "buyers"} | UNEVEN,
    "0.01% conversions": {"column": "converted"} | UNEVEN,
    "a ratio near 0.98, three failed IDs": {"numerator": "served", "denominator": "requests"} | UNEVEN,
    "one outlier": {"column": "outlier"},
    "CUPED, three IDs changed": {"column": "tracked", "covariates": "before"} | UNEVEN,
    "p99 in whole units": {"column": "rounded", "quantile": 0.99},
    "p95 on GrowthBook": {"column": "lognormal", "quantile": 0.95, "platform": "growthbook"},
}


def _users(rng):
    requests, before, few = 200.0 + rng.poisson(300, IDS), rng.lognormal(3, 1, IDS), np.arange(IDS) < 3
    return pd.DataFrame(
        {
            "id": rng.permutation(IDS),
            "lognormal": rng.lognormal(0, 3, IDS),
            "pareto": rng.pareto(1.8, IDS),
            "wild": rng.pareto(1.2, IDS),
            "buyers": rng.lognormal(3, 1, IDS) * (rng.random(IDS) < 0.0002),
            "converted": rng.random(IDS) < 0.0001,
            "requests": np.where(few, 5_000, requests),
            "served": np.where(few, 0, rng.binomial(requests.astype(int), 0.98)),
            "outlier": np.r_[2e5, rng.gamma(2, 20, IDS - 1)],
            "before": before,
            "tracked": before + rng.normal(0, 0.2, IDS) + 150 * few,
            "rounded": rng.lognormal(2, 0.5, IDS).round(),
        }
    )


def _read(file, query, metrics, **source):
    catalog = Catalog(
        path="aavalid.yaml",
        warehouse=f"duckdb:///{file}",
        sources={"users": {"query": query, "id": "id"} | source},
        metrics={name: {"source": "users"} | keys for name, keys in metrics.items()},
    )
    data = extract(catalog, "users", metrics, AS_OF)
    return {name: (data.metric_data(metric), metric) for name, metric in catalog.metrics.items()}


def main():
    with tempfile.TemporaryDirectory() as folder:
        _agreement(Path(folder))


def _agreement(folder):
    """The plain sample has one ID in 50, and is checked at the size of the whole."""
    print(f"{'':<38}{'false losses / false wins, %: exact':>36}{'sample_ids':>14}{'plain sample':>14}")
    pairs = []
    for seed in range(DATA_SETS):
        file, query = folder / f"{seed}.duckdb", "SELECT * FROM users"
        with duckdb.connect(file) as connection:
            connection.from_df(_users(np.random.default_rng(seed))).create("users")
        sized = {name: {"size": IDS, "diagnose": False} | keys for name, keys in METRICS.items()}
        readings = (
            _read(file, query, METRICS),
            _read(file, query, METRICS, sample_ids=SAMPLE_IDS),
            _read(file, f"{query} WHERE id < {SAMPLE_IDS}", sized),
        )
        for name in METRICS:
            exact, sampled, plain = results = [analyse(name, *reading[name])[0] for reading in readings]
            pairs.append((exact, sampled, plain))
            rates = [
                f"{100 * each.lower_rate:.1f}/{100 * each.higher_rate:.1f}" if each.histograms else "-"
                for each in results
            ]
            found = " | ".join(
                f"{each.verdict} {each.cause} {_first_remedy(each)} {_lift(each)}" for each in (exact, sampled)
            )
            print(f"{name:<38}{rates[0]:>36}{rates[1]:>14}{rates[2]:>14}   {found}", flush=True)
    for place, label in ((1, "sample_ids"), (2, "plain sample")):
        _summarise(label, [(each[0], each[place]) for each in pairs])


def _first_remedy(result):
    return result.remedies[0].settings if result.remedies else None


def _lift(result):
    lift = result.sensitivity and result.sensitivity.detectable_lift
    return f"{lift:.3g}" if lift else "-"


def _summarise(label, pairs):
    errors, lifts = [], []
    for exact, other in pairs:
        if exact.histograms and other.histograms:
            for side in ("lower_rate", "higher_rate"):
                first, second = getattr(exact, side), getattr(other, side)
                mean = max((first + second) / 2, 1e-4)
                error = np.sqrt(mean * (1 - mean) * (1 / exact.simulations + 1 / other.simulations))
                errors.append(abs(second - first) / error)
            if exact.sensitivity.detectable_lift and other.sensitivity.detectable_lift:
                lifts.append(abs(other.sensitivity.detectable_lift / exact.sensitivity.detectable_lift - 1))
    same = {
        "verdicts": sum(a.verdict == b.verdict for a, b in pairs),
        "causes": sum(a.cause == b.cause for a, b in pairs),
        "first remedies": sum(_first_remedy(a) == _first_remedy(b) for a, b in pairs),
    }
    print(
        f"{label}: of {len(pairs)} cases, the same {same}; {sum(e > 3 for e in errors)} of {len(errors)} rates are "
        f"over 3 standard errors apart; lifts differ by {np.median(lifts):.1%} (median), {max(lifts):.1%} (most)"
    )
