"""A night of real experiments from the warehouse, and how often a month of nights accuses a sound one."""

import json
import resource
import tempfile
import time
from collections import Counter
from datetime import date, timedelta
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from aavalid.catalog.loading import load_catalog
from aavalid.commands.experiments.checking import check_experiments
from tests.analysis.experiments.sound_month import accusations

FIRST_DAY, DAYS = date(2024, 3, 1), 14
EVENTS_PER_ID = 4  # Over the experiment's days, and as many again before them
KINDS = 5
GOAL_CPU_SECONDS = 240  # Two minutes on two cores


def main():
    seconds = night()
    months()
    return int(seconds > GOAL_CPU_SECONDS)


def night(experiments=30, ids=100_000):
    """Every ID is in every experiment, which is the most work that the source's events can give."""
    with tempfile.TemporaryDirectory() as scratch:
        catalog = load_catalog(write_shop(Path(scratch), experiments, ids))
        cpu, wall = time.process_time(), time.perf_counter()
        checked = check_experiments(catalog, FIRST_DAY + timedelta(days=DAYS))
        cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    results = [result for experiment in checked.experiments for result in experiment.results]
    assert len(results) == experiments * len(catalog.metrics), checked
    assert all(result.observed and result.observed.adjusted_p_value for result in results)
    print(
        f"{experiments} experiments of {len(catalog.metrics)} metrics on {ids:,} IDs: {cpu:.0f} CPU s, {wall:.0f} s, "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB; "
        f"{sum(bool(each.findings) for each in checked.experiments)} with a finding"
    )
    return cpu


def months(teams=20):
    """Each team has 30 sound experiments, whose assignment is checked on each of 30 nights."""
    by_team = [accusations(np.random.default_rng(team), experiments=30, nights=30) for team in range(teams)]
    kinds = Counter(kind for accused in by_team for kinds in accused for kind in kinds)
    print(
        f"{sum(map(len, by_team))} of {30 * teams} sound experiments were accused in a month {dict(kinds)}; "
        f"the most in one team of 30 was {max(map(len, by_team))}"
    )


def write_shop(folder, experiments, ids):
    rng = np.random.default_rng(0)

    def times(first, size):
        return np.datetime64(FIRST_DAY, "s") + rng.integers(first * 86_400, DAYS * 86_400, size)

    users = np.repeat(np.arange(ids), rng.poisson(rng.gamma(2, EVENTS_PER_ID, ids)))
    events = {
        "user_id": users,
        "seen": times(-DAYS, len(users)),
        "kind": rng.integers(0, KINDS, len(users)),
        "amount": rng.lognormal(3, 1, len(users)).round(2),
    }
    exposures = {
        "experiment": np.repeat([f"test_{number}" for number in range(experiments)], ids),
        "user_id": np.tile(np.arange(ids), experiments),
        "arm": rng.choice(["control", "new"], experiments * ids),
        "entry_time": times(0, experiments * ids),
        "platform": np.tile(rng.choice(["android", "ios", "web"], ids), experiments),
    }
    with duckdb.connect(folder / "warehouse.duckdb") as warehouse:
        for name, columns in {"events": events, "exposures": exposures}.items():
            warehouse.from_arrow(pa.table(columns)).create(name)
    shapes = {
        "revenue": {"column": "amount", "aggregate": "sum"},
        "count": {"aggregate": "count"},
        "conversion": {"aggregate": "any"},
        "mean_amount": {"column": "amount", "per": "event"},
    }
    source = {"id": "user_id", "window_days": DAYS, "grain": "event", "event_time": "seen"}
    catalog = {
        "warehouse": "duckdb:///warehouse.duckdb",
        "sources": {"events": source | {"query": "SELECT * FROM events WHERE seen >= :start AND seen < :end"}},
        "metrics": {
            f"{name}_{kind}": keys | {"source": "events", "filter": f"kind = {kind}"}
            for kind in range(KINDS)
            for name, keys in shapes.items()
        },
        "exposures": {"query": "SELECT * FROM exposures", "id": "user_id", "segments": ["platform"]},
    }
    (folder / "aavalid.yaml").write_text(json.dumps(catalog))
    return folder / "aavalid.yaml"
