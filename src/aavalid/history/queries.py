"""Runs the statements that live in sql/."""

from functools import cache
from importlib.resources import files
from string import Template

import pyarrow as pa
from duckdb import DuckDBPyConnection

from aavalid.history.movement import NOTABLE_RATIO, NOTABLE_SKEWNESS
from aavalid.model.rates import BROKEN_VERDICTS
from aavalid.model.settings import MIN_SEGMENT_IDS
from aavalid.sources.query.value_sql import literal

_LARGE_COUNT = 100  # A count of a few dozen IDs can halve by chance.


def run_sql(db: DuckDBPyConnection, name: str, **variables: object) -> DuckDBPyConnection:
    _set(db, variables)
    return db.execute(_text(name))


def fetch_table(db: DuckDBPyConnection, name: str, **variables: object) -> pa.Table:
    _set(db, variables)
    return db.sql(_text(name)).to_arrow_table()


def make_views(db: DuckDBPyConnection) -> None:
    run_sql(db, "changes")
    run_sql(db, "user_views")


def _set(db: DuckDBPyConnection, variables: dict[str, object]) -> None:
    """Values go in as SQL variables, since parameters reach only the last statement of a file."""
    for variable, value in variables.items():
        db.execute(f"SET VARIABLE {variable} = ?", [value])


@cache
def _text(name: str) -> str:
    """A name is that of a file, or of a folder whose files run in order.

    Constants are written in, since a view that is saved in the history can't read a variable.
    """
    folder = files("aavalid.sql") / name
    parts = sorted(folder.iterdir(), key=str) if folder.is_dir() else [files("aavalid.sql") / f"{name}.sql"]
    text = "\n".join(part.read_text(encoding="utf-8") for part in parts)
    return Template(text).safe_substitute(
        worsenings=_text("worsenings") if "$worsenings" in text else "",
        broken_verdicts=", ".join(map(literal, BROKEN_VERDICTS)),
        large_count=_LARGE_COUNT,
        min_segment_ids=MIN_SEGMENT_IDS,
        notable_ratio=NOTABLE_RATIO,
        notable_skewness=NOTABLE_SKEWNESS,
    )
