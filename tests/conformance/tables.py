"""The tables that every engine holds."""

import pandas as pd

from tests.sources.event_oracle import shop
from tests.sources.extremes import EXTREMES

NUMBERS = {
    "tiny": "small",
    "big": "integer",
    "price": "decimal",
    "rough": "single",
    "exact": "double",
    "paid": "boolean",
}
OTHERS = {"plan": "text", "born": "date", "began": "time", "ended": "time", "zoned": "zoned"}
NAMES = ["aB", "Ab", "ab", "ab ", "äb", "007", "7", "名前"]
"""Pairs of these are equal in some collation, or as numbers."""


def loaded(engine):
    events, entries = shop(ids=10, events=110)
    events["gappy"] = events.x.astype(object).where(events.index % 5 > 0, None)
    columns = {"id": "integer", "seen": "zoned", "x": "double", "kind": "text", "item": "text", "gappy": "double"}
    engine.load("events", columns, events.itertuples(index=False))
    engine.load("entries", {"id": "integer", "entry_time": "time"}, entries.itertuples(index=False))
    engine.load("users", {"id": "integer", "name": "text"} | NUMBERS | OTHERS, map(_user, range(17)))
    if engine.has_nan:
        engine.load("extremes", {"id": "integer", "nan_x": "double", "inf_x": "double"}, EXTREMES)
    return engine


def _user(n):
    """The last has only NULLs. IDs are too large for a float to tell apart, and a name's rows have one plan."""
    began = pd.Timestamp("2024-02-29 10:00:00.25") + pd.Timedelta(hours=n)
    numbers = [n - 3, n * 10**12 + 1, f"{n * 7}.35", n / 4, n / 7, n % 3 == 0]
    others = [
        ["free", "Free", "pro", "free "][n % 4],
        f"1999-12-{n % 2 + 30}",
        began,
        began + pd.Timedelta(minutes=n * 200),
    ]
    cells = [*numbers, *others, began.floor("s")]
    return [2**62 + n, NAMES[n % 8] if n < 16 else "none", *(cells if n < 16 else [None] * len(cells))]
