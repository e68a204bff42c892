"""The history's record of what each channel has been told."""

from collections.abc import Sequence

import pyarrow as pa
from duckdb import DuckDBPyConnection

from aavalid.alerts.news import Announcement, News, Trouble
from aavalid.history.queries import run


def told_to(db: DuckDBPyConnection, channel: str) -> dict[Trouble, Announcement]:
    query = "SELECT metric, segment, split, kind, as_of, delivered FROM announcements WHERE channel = ?"
    return {Trouble(*row[:4]): Announcement(*row[4:]) for row in db.execute(query, [channel]).fetchall()}


def record(db: DuckDBPyConnection, channel: str, news: Sequence[News], *, delivered: bool) -> None:
    """A start is kept, delivered or not, and an end strikes it out."""
    if news:
        rows = [{**item.trouble._asdict(), "as_of": item.result.as_of, "is_over": item.is_over} for item in news]
        db.register("news", pa.Table.from_pylist(rows))
        run(db, "announce", channel=channel, delivered=delivered)
