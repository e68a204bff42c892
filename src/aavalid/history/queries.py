"""Runs the statements that live in sql/."""

from functools import cache
from importlib.resources import files

import pyarrow as pa
from duckdb import DuckDBPyConnection

from aavalid.model.results import BROKEN_VERDICTS


def run(db: DuckDBPyConnection, name: str, **variables: object) -> DuckDBPyConnection:
    _set(db, variables)
    return db.execute(_text(name))


def fetch_table(db: DuckDBPyConnection, name: str, **variables: object) -> pa.Table:
    _set(db, variables)
    return db.sql(_text(name)).to_arrow_table()


def quoted(text: object, mark: str = "'") -> str:
    """For the few places, such as ATTACH, that take no parameter."""
    return mark + str(text).replace(mark, mark * 2) + mark


def _set(db: DuckDBPyConnection, variables: dict[str, object]) -> None:
    """Values go in as SQL variables, since parameters reach only the last statement of a file."""
    for variable, value in variables.items():
        db.execute(f"SET VARIABLE {variable} = ?", [value])


@cache
def _text(name: str) -> str:
    """The verdicts are written in, since a view that is saved in the file can't read a variable."""
    text = (files("aavalid.sql") / f"{name}.sql").read_text(encoding="utf-8")
    return text.replace("$broken_verdicts", ", ".join(map(quoted, BROKEN_VERDICTS)))
