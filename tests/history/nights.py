"""Small catalogs and made-up results, for the tests of history and alerts."""

import subprocess
import sys
import tarfile
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import duckdb
import numpy as np

from aavalid.catalog.loading import load_catalog
from aavalid.history.store import History
from aavalid.model.analysis import Analysis
from aavalid.model.catalog import Catalog
from aavalid.model.experiment_results import ExperimentResult, Problem
from aavalid.model.remedies import Remedy
from aavalid.model.results import RULES_VERSION, Evidence
from aavalid.model.series import Segment, SeriesKey
from aavalid.model.splits import parse_split
from aavalid.model.tracked import TrackedResult
from aavalid.stats.summaries import LookRates

SQL = "select id, x from t where day < :end"
RATES = {"valid": 0.05, "borderline": 0.07, "invalid": 0.2}


def day(number):
    return date(2026, 1, 1) + timedelta(days=number)


def make_catalog(folder, metrics=None, *, source=None, **keys):
    return Catalog(
        path=folder / "aavalid.yaml",
        warehouse="postgresql://reader:hunter2@localhost/shop",
        report_dir=folder / "site",
        sources={"s": {"query": SQL, "id": "id", **(source or {})}},
        metrics={name: {"source": "s", "column": "x", **own} for name, own in (metrics or {"m": {}}).items()},
        **{"history": folder / "history.duckdb", **keys},
    )


def make_history(folder, metrics=None, **keys):
    return History(make_catalog(folder, metrics, **keys))


def unpacked(name, folder):
    """The catalog of a saved folder, which holds a history as a release wrote it."""
    with tarfile.open(Path(__file__).with_name(name)) as saved:
        saved.extractall(folder, filter="data")
    return load_catalog(folder / "aavalid.yaml")


def night(
    number, verdict="valid", *, metric="m", segment=None, split="50/50", ids=1000, draws=5, largest=10.0, **fields
):
    if verdict in RATES:
        rate, rng = RATES[verdict], np.random.default_rng(number)
        shape = {"mean": 1.0, "skewness": 2.0, "zero_share": 0.5, "nonzero_ids": ids // 2}
        own = {
            "failure": None if verdict == "valid" else "inflated",
            "simulations": draws,
            "false_positive_rate": rate,
            "rate_interval": (rate - 0.01, rate + 0.01),
            "lower_rate": rate / 2,
            "higher_rate": rate / 2,
            "ks_distance": 0.01,
            "evidence": Evidence(
                **shape,
                largest_value=largest,
                top_values=(largest,),
                top_variance_shares=(0.1,),
                extreme_ids=1,
                extreme_share=0.9,
            ),
            "p_values": rng.random(draws),
            "differences": rng.normal(size=draws),
        }
    else:
        own = {"reason": "The query failed." if verdict == "error" else "Every value is the same."}
    return TrackedResult(
        key=SeriesKey(metric, segment and Segment(*segment.split("=")), parse_split(split).comparisons[0]),
        as_of=day(number),
        verdict=verdict,
        ids=None if verdict == "error" else ids,
        **{"rules_version": RULES_VERSION} | own | fields,
    )


def rated(rate):
    """The fields of a night with this false-positive rate, over 10,000 A/A tests."""
    return {"false_positive_rate": rate, "lower_rate": rate / 2, "higher_rate": rate / 2, "simulations": 10_000}


def peeked(number, verdict="valid", **fields):
    """A night on which the team looks daily, with this verdict at the last look."""
    own = night(number, verdict, **fields)
    return replace(
        own,
        verdict="invalid",
        failure="inflated",
        **rated(0.4),
        last_look=own.metric_rates,
        cause=own.cause or "peeking",
        analysis=Analysis(looks="daily"),
        looks=LookRates(
            days=(1, 2),
            false_positive_rates=(0.05, 0.4),
            lower_rates=(0.025, 0.2),
            higher_rates=(0.025, 0.2),
            rates_from_day=(0.4, 0.05),
            safe_from_day=2,
        ),
    )


def remedy(description="cap at p99"):
    settings = {"settings": {"cap": "p99"}, "yaml": "cap: p99"}
    return Remedy(description=description, ks_distance=0.01, **settings, **rated(0.05))


def experiment(number, *problems, name="checkout", **fields):
    found = tuple(Problem(kind=kind, sentence=f"It has {kind}.") for kind in problems)
    return ExperimentResult(name=name, as_of=day(number), arms={"old": 500, "new": 500}, problems=found, **fields)


def ask(folder, query):
    """As a user would: a plain connection."""
    with duckdb.connect(folder / "history.duckdb", read_only=True) as db:
        return db.execute(query).fetchall()


@contextmanager
def notebook(folder, *, read_only):
    """Another process that keeps the history open."""
    code = f"import duckdb, sys; db = duckdb.connect(sys.argv[1], read_only={read_only}); print(flush=True); input()"
    command = [sys.executable, "-c", code, folder / "history.duckdb"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        try:
            yield
        finally:
            process.communicate(b"\n")
