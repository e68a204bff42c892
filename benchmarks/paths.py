"""Each way of simulating against a plain loop that does the same work on the same IDs, in CPU time."""

import sys
import tracemalloc

import numpy as np
import pandas as pd
from scipy import stats

import aavalid
from benchmarks.generated import healthy_events
from benchmarks.timing import SPLITS, median_seconds, plain_seconds
from tests.oracle import welch

IDS, DAYS = 400_000, 14


def main(only=""):
    rng = np.random.default_rng(6)
    plain = plain_seconds(rng.lognormal(3, 1, IDS))
    print(f"the plain loop at 50/50 takes {plain:.1f} s")
    for name, frame, keys, loop_seconds in _work(rng):
        if only in name:
            results = []

            def run(frame=frame, keys=keys, results=results):
                results.extend(aavalid.validate(frame, "x", diagnose=False, **keys))

            ours, own = median_seconds(run, 3) * SPLITS / results[0].simulations, loop_seconds()
            ratios = f"{own / ours:7,.0f}x its loop ({own:5.1f} s), {plain / ours:7,.0f}x the plain one"
            print(f"{name:<28}{1e3 * ours:9.1f} ms, {ratios}  ({results[0].verdict})")
    if only in "memory":
        _memory_of_looks(rng)


def _work(rng):
    values, orders, strata = rng.lognormal(3, 1, IDS), 1 + rng.poisson(1, IDS), rng.integers(0, 8, IDS)
    frame = pd.DataFrame({"x": values, "orders": orders, "tier": strata, "pair": np.arange(IDS) // 2})
    few = {"enrolled": 5_000 / IDS}
    yield "Welch, 50/50", frame, {}, lambda: plain_seconds(values)
    yield "Welch, 90/10", frame, {"split": "90/10"}, lambda: plain_seconds(values, 0.1)
    yield "a ratio", frame, {"numerator": "x", "denominator": "orders"}, lambda: plain_seconds(values)
    yield "size 5,000", frame, {"size": 5_000}, lambda: plain_seconds(values, **few)
    yield (
        "size 5,000, cap p99",
        frame,
        {"size": 5_000, "cap": "p99"},
        lambda: plain_seconds(values, test=_capped, **few),
    )
    for size in (2 * IDS, 30 * IDS, 10**9):
        yield f"size {size:,}", frame, {"size": size}, lambda: plain_seconds(values)
    yield f"size {30 * IDS:,}, cap p99", frame, {"size": 30 * IDS, "cap": "p99"}, lambda: plain_seconds(values)
    yield (
        "10/10, cap p99",
        frame,
        {"split": "10/10", "cap": "p99"},
        lambda: plain_seconds(values, enrolled=0.2, test=_capped),
    )
    ranks = {"test": lambda *arms: stats.mannwhitneyu(*arms).pvalue, "enrolled": 0.2}
    yield (
        "Mann-Whitney, 10/10",
        frame,
        {"test": "mann_whitney", "split": "10/10"},
        lambda: plain_seconds(values, **ranks),
    )
    yield "8 strata", frame, {"strata": "tier"}, lambda: _timed(_stratified(values, strata, rng))
    yield "pairs", frame, {"strata": "pair"}, lambda: _timed(_paired(values, rng))
    events = pd.DataFrame(healthy_events(rng, IDS, DAYS))
    looks = {"id": "id", "event_time": "time", "aggregate": "sum", "looks": "daily", "inference": "sequential"}
    yield f"{DAYS} daily looks", events, looks, lambda: _timed(_looks(events, rng))
    p95 = {"id": "id", "per": "event", "quantile": 0.95}
    yield "p95 of events", events, p95, lambda: _timed(_event_quantile(events, rng))


def _timed(replicate):
    return median_seconds(lambda: [replicate() for _ in range(5)], 3) * SPLITS / 5


def _capped(*arms):
    cap = np.quantile(np.hstack(arms), 0.99)
    return welch(*(np.minimum(arm, cap) for arm in arms))


def _stratified(values, strata, rng):
    groups = [values[strata == stratum] for stratum in np.unique(strata)]
    return lambda: welch(
        *map(np.hstack, zip(*(np.array_split(rng.permutation(each), 2) for each in groups), strict=True))
    )


def _paired(values, rng):
    def replicate():
        swapped = rng.random(len(values) // 2) < 0.5
        return welch(np.where(swapped, values[::2], values[1::2]), np.where(swapped, values[1::2], values[::2]))

    return replicate


def _looks(events, rng):
    """Each look's totals are worked out beforehand, and are not timed."""
    day = (events.time - events.time.min().floor("D")).dt.days
    looks = [events[day <= last].groupby("id").x.sum() for last in range(DAYS)]
    looks = [(totals.index.to_numpy(), totals.to_numpy()) for totals in looks]

    def replicate():
        coins = rng.random(IDS) < 0.5
        return [welch(totals[~(treated := coins[ids])], totals[treated]) for ids, totals in looks]

    return replicate


def _event_quantile(events, rng):
    ids, values = events.id.to_numpy(), events.x.to_numpy()

    def replicate():
        treated = (rng.random(IDS) < 0.5)[ids]
        return [np.quantile(values[arm], 0.95) for arm in (treated, ~treated)]

    return replicate


def _memory_of_looks(rng):
    """The same events, spread over more days."""
    events = pd.DataFrame(healthy_events(rng, IDS // 4, DAYS))
    for stretch in (1, 4):
        frame = events.assign(time=events.time.min() + (events.time - events.time.min()) * stretch)
        tracemalloc.start()
        aavalid.validate(
            frame, "x", id="id", event_time="time", aggregate="sum", looks="daily", simulations=500, diagnose=False
        )
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        print(f"{len(frame):,} events over {DAYS * stretch} looks: {megabytes:,.0f} MB of arrays")
        tracemalloc.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
