"""A whole night through `aavalid run`, against the plain loop, with no metric broken and with 15% broken."""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from benchmarks.generated import shaped
from benchmarks.timing import plain_seconds, run_process

IDS = 1_000_000
MIX = {"dense": 50, "sparse": 70, "counts": 50, "binary": 30}
BROKEN_SHARE = 0.15


def main():
    rng = np.random.default_rng(5)
    plain = sum(count * plain_seconds(shaped(kind, IDS, rng)) for kind, count in MIX.items())
    print(f"the plain loop would take {plain:,.0f} s")
    with tempfile.TemporaryDirectory() as scratch:
        environment = {"PREFECT_HOME": str(Path(scratch, "prefect"))}
        command = [sys.executable, "-m", "aavalid", "run", "--json"]
        # The first run creates Prefect's database, which later nights find ready.
        run_process(command, write_night(Path(scratch, "first"), 1_000, {"dense": 1}, 0, rng), environment)
        seconds = []
        for share in (0, BROKEN_SHARE):
            finished = run_process(command, write_night(Path(scratch, str(share)), IDS, MIX, share, rng), environment)
            verdicts = Counter(result["verdict"] for result in json.loads(finished.output)["results"])
            seconds.append(finished.seconds)
            print(
                f"{share:.0%} broken: {finished.seconds:.1f} s, {plain / finished.seconds:,.0f}x the plain loop, "
                f"{finished.peak_gb:.2f} GB with Prefect's server, {dict(verdicts)}"
            )
        print(f"with broken metrics it takes {seconds[1] / seconds[0]:.2f}x as long")


def write_night(folder, ids, mix, broken_share, rng):
    """One source with a column per metric. Broken ones have an outlier or, if binary, too few events."""
    columns = {"id": rng.permutation(ids)}
    for place, (kind, number) in enumerate((kind, number) for kind, count in mix.items() for number in range(count)):
        columns[f"{kind}_{number}"] = values = shaped(kind, ids, rng)
        is_broken = int(broken_share * (place + 1)) > int(broken_share * place)
        if is_broken and kind == "binary":
            values[np.flatnonzero(values)[12:]] = 0
        elif is_broken:
            values[rng.integers(ids)] = round(10_000 * values.std())
    folder.mkdir()
    with duckdb.connect(folder / "warehouse.duckdb") as warehouse:
        warehouse.execute("SET enable_progress_bar = false")
        warehouse.from_arrow(pa.table(columns)).create("users")
    catalog = {
        "warehouse": "duckdb:///warehouse.duckdb",
        "sources": {"users": {"query": "SELECT * FROM users WHERE :end IS NOT NULL", "id": "id"}},
        "metrics": {name: {"source": "users", "column": name} for name in columns if name != "id"},
    }
    (folder / "aavalid.yaml").write_text(json.dumps(catalog))
    return folder
