"""The history's record of what each channel has been told."""

from collections.abc import Sequence

import pyarrow as pa
from duckdb import DuckDBPyConnection

from aavalid.alerts.news import Announcement, Forget, News, NewsKey, Told
from aavalid.history.queries import run_sql
from aavalid.model.results import RULES_VERSION


def told_to(db: DuckDBPyConnection, channel: str) -> Told:
    columns = ", ".join([*NewsKey._fields, *Announcement._fields])
    rows = db.execute(f"SELECT {columns} FROM announcements WHERE channel = ?", [channel]).fetchall()
    return {NewsKey(*row[: len(NewsKey._fields)]): Announcement(*row[len(NewsKey._fields) :]) for row in rows}


def record(db: DuckDBPyConnection, channel: str, news: Sequence[News | Forget], *, delivered: bool) -> None:
    """A start is kept, delivered or not. An end removes its start."""
    if dates := {item.key: None if isinstance(item, Forget) or item.is_end else item.as_of for item in news}:
        keys = pa.Table.from_pylist([key._asdict() for key in dates])
        db.register("news", keys.append_column("as_of", pa.array(dates.values(), pa.date32())))
        run_sql(db, "announce", channel=channel, delivered=delivered, rules_version=RULES_VERSION)
