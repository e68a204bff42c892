"""Whether each decision rule and design keeps its promise on generated healthy metrics."""

from collections import Counter

import numpy as np

import aavalid
from benchmarks.generated import healthy_events

METRICS = 300
DAILY = {"looks": "daily"}
ANALYSES = {
    "relative": {"effect": "relative"},
    "Bayesian, flat prior (GrowthBook)": {"platform": "growthbook"},
    "Bayesian, prior sd 0.3": {"effect": "relative", "inference": "bayesian", "prior_sd": 0.3},
    "sequential, daily (Eppo)": DAILY | {"platform": "eppo"},
    "group sequential, daily": DAILY | {"inference": "group_sequential"},
    "Statsig": {"platform": "statsig"},
    "p95 of events": {"aggregate": None, "per": "event", "quantile": 0.95},
    "balanced": {"assignment": "balanced"},
}


def main():
    rng, found = np.random.default_rng(7), {name: [] for name in ANALYSES}
    for seed in range(METRICS):
        frame = healthy_events(rng, int(np.exp(rng.uniform(np.log(4_000), np.log(15_000)))), rng.integers(5, 15))
        metrics = {name: {"column": "x", "aggregate": "sum"} | keys for name, keys in ANALYSES.items()}
        for result in aavalid.validate(frame, metrics, id="id", event_time="time", seed=seed, diagnose=False):
            found[result.metric].append(result)
    for name, results in found.items():
        rates = [result.false_positive_rate for result in results]
        verdicts = dict(Counter(result.verdict for result in results))
        print(f"{name:<36}{verdicts}; mean {np.mean(rates):.2%}, highest {max(rates):.2%} at alpha {results[0].alpha}")


if __name__ == "__main__":
    main()
