"""All of `validate` against the plain loop, in CPU time, and the kernel alone."""

import numpy as np
import pandas as pd

import aavalid
from aavalid.stats.engine.kernel import nested_sums
from benchmarks.generated import shaped
from benchmarks.timing import SPLITS, median_seconds, plain_seconds

WORK = [
    *(("dense", split) for split in ("50/50", "70/30", "90/10", "99/1", "10/10")),
    *((kind, split) for kind in ("sparse", "counts", "binary") for split in ("50/50", "90/10")),
]


def main():
    rng = np.random.default_rng(1)
    for size in (5_000, 250_000, 1_000_000):
        for kind, split in WORK:
            _compare(kind, split, shaped(kind, size, rng), rng.permutation(size))
    columns = rng.random((2, 32_768))
    for share in (0.5, 0.1):
        seconds = median_seconds(lambda p=share: nested_sums(columns, np.array([p]), SPLITS, rng), 25)
        print(f"kernel alone, share {share}: {1e9 * seconds / columns.shape[1] / SPLITS:.4f} ns per ID per split")


def _compare(kind, split, values, ids):
    frame, (control, treatment) = pd.DataFrame({"id": ids, "x": values}), map(int, split.split("/"))
    (result,) = aavalid.validate(frame, "x", id="id", split=split)
    ours = median_seconds(lambda: aavalid.validate(frame, "x", id="id", split=split))
    plain = plain_seconds(values, treatment / (control + treatment), enrolled=(control + treatment) / 100)
    print(
        f"{len(values):>9,} {kind:<7}{split:<6} {1e3 * ours:7.1f} ms, plain {plain:6.1f} s, {plain / ours:6,.0f}x"
        f"  ({result.verdict}, {result.simulations:,} splits)"
    )
