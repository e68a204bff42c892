"""Runs the statements that live in sql/."""

from functools import cache
from importlib.resources import files

from duckdb import DuckDBPyConnection


def run(db: DuckDBPyConnection, name: str, **variables: object) -> DuckDBPyConnection:
    """Values go in as SQL variables, since parameters reach only the last statement of a file."""
    for variable, value in variables.items():
        db.execute(f"SET VARIABLE {variable} = ?", [value])
    return db.execute(_text(name))


def quoted(text: object, mark: str = "'") -> str:
    """For the few places, such as ATTACH, that take no parameter."""
    return mark + str(text).replace(mark, mark * 2) + mark


@cache
def _text(name: str) -> str:
    return (files("aavalid.sql") / f"{name}.sql").read_text(encoding="utf-8")
