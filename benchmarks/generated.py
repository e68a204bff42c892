"""Generated metrics whose truth is known from how they were made, not from simulating them."""

import numpy as np


def _size(rng, low, high):
    return int(np.exp(rng.uniform(np.log(low), np.log(high))))


def _mild(rng, size):
    """Skewness is at most about 3."""
    return [
        lambda: rng.gamma(rng.uniform(0.8, 5), 20, size),
        lambda: rng.lognormal(3, rng.uniform(0.2, 0.7), size),
        lambda: rng.normal(rng.uniform(1, 1e6), rng.uniform(1, 50), size),
        lambda: rng.poisson(rng.uniform(0.5, 20), size).astype(float),
        lambda: rng.gamma(3, 20, size) * (rng.random(size) < rng.uniform(0.25, 0.9)),
    ][rng.integers(5)]()


def healthy(rng):
    """The smaller arm has at least 355 x skewness² IDs."""
    split = rng.choice(["50/50", "50/50", "80/20", "90/10"])
    size = _size(rng, 4_000, 40_000) * 100 // int(split[-2:])
    values = rng.random(size) < rng.uniform(0.1, 0.9) if rng.random() < 0.2 else _mild(rng, size)
    return {"x": values}, {"split": split}


def outliers(rng):
    """One to three IDs, each with many times the variance of all the others together."""
    values = _mild(rng, _size(rng, 20_000, 100_000))
    count, reach = rng.integers(1, 4), values.std() * np.sqrt(len(values))
    values[:count] += rng.choice([1, 1, 1, -1]) * reach * rng.uniform(5, 30) * rng.uniform(1, 2, count)
    return {"x": values}, {"split": rng.choice(["50/50", "90/10"])}


def skew(rng):
    """Long tails, with a hundred or so IDs in the smaller arm."""
    split = rng.choice(["90/10", "95/5", "5/95"])
    size = _size(rng, 50, 120) * 100 // min(map(int, split.split("/")))
    values = rng.lognormal(2, rng.uniform(1.2, 1.6), size) if rng.random() < 0.6 else rng.gamma(0.12, 50, size)
    return {"x": values}, {"split": split}


def rare_event(rng, events=(11, 20)):
    size, count = _size(rng, 5_000, 100_000), rng.integers(*events)
    values = np.zeros(size)
    values[:count] = 1 if rng.random() < 0.5 else rng.gamma(4, 10, count)
    return {"x": values}, {"split": rng.choice(["90/10", "80/20"])}


def mixed_population(rng):
    """A few wholesale accounts among shoppers, with the column that tells them apart."""
    size, accounts = _size(rng, 5_000, 40_000), rng.integers(12, 30)
    is_wholesale = np.arange(size) < accounts
    values = rng.gamma(2, 20, size) + is_wholesale * rng.uniform(5_000, 20_000) * rng.normal(1, 0.03, size)
    frame = {"x": values, "kind": np.where(is_wholesale, "wholesale", "shopper"), "noise": rng.normal(size=size)}
    return frame, {"split": "90/10", "pre_experiment": ["noise", "kind"]}


def dependent_rows(rng):
    size = _size(rng, 3_000, 20_000)
    ids = np.repeat(np.arange(size), 1 + rng.poisson(rng.uniform(3, 10), size))
    values = rng.gamma(4, 5, size)[ids] * rng.gamma(6, 1, len(ids))
    return {"id": ids, "x": values}, {"id": "id", "per": "event", "test": "naive"}


def constant(rng):
    return {"x": np.full(_size(rng, 100, 10_000), rng.choice([0, 1, 9.99]))}, {}


FAULTS = {fault.__name__: fault for fault in (outliers, skew, rare_event, mixed_population, dependent_rows, constant)}


def shaped(kind, size, rng):
    """The four shapes that speed is measured on."""
    return {
        "dense": lambda: rng.lognormal(3, 1, size),
        "sparse": lambda: rng.lognormal(3, 1, size) * (rng.random(size) < 0.05),
        "counts": lambda: rng.negative_binomial(1, 0.25, size).astype(float),
        "binary": lambda: (rng.random(size) < 0.1).astype(float),
    }[kind]()


def healthy_events(rng, ids, days):
    """IDs enter evenly over the days, and come back at rates of their own. Amounts are mildly skewed."""
    entries = rng.uniform(0, days, ids)
    returns = rng.poisson(rng.gamma(3, rng.uniform(0.03, 0.12), ids) * (days - entries))
    owners = np.r_[np.arange(ids), np.repeat(np.arange(ids), returns)]
    times = np.r_[entries, rng.uniform(entries[owners[ids:]], days)]
    start = np.datetime64("2026-03-02T00:00:00")
    return {
        "id": owners,
        "time": start + (86_400 * times).astype(int),
        "x": rng.gamma(rng.uniform(2, 6), 10, len(owners)),
    }
