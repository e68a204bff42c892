"""The format's version, and the steps from one version to the next."""

from importlib.resources import files

from duckdb import DuckDBPyConnection
from pydantic import SecretStr

from aavalid.history.format_1 import upgraded_definition, upgraded_result

STEPS = [
    step.read_text(encoding="utf-8")
    for step in sorted(files("aavalid.sql.migrations").iterdir(), key=lambda step: step.name)
    if step.name.endswith(".sql")
]


def format_version(db: DuckDBPyConnection) -> int | None:
    """0 for an empty database, and None for somebody else's."""
    if not db.execute("FROM duckdb_tables() WHERE table_name = 'aavalid_format'").fetchall():
        return None if db.execute("SHOW ALL TABLES").fetchall() else 0
    [(version,)] = db.execute("SELECT max(version) FROM aavalid_format").fetchall()
    return int(version)


def migrate(db: DuckDBPyConnection, warehouse: SecretStr) -> None:
    """A step that fails leaves its transaction open, and closing the connection undoes it."""
    if (version := format_version(db) or 0) == len(STEPS):
        return
    db.create_function("upgraded_result", upgraded_result, ["VARCHAR"], "VARCHAR")
    db.create_function(
        "upgraded_definition",
        lambda text, result: upgraded_definition(text, result, warehouse),
        ["VARCHAR"] * 2,
        "VARCHAR",
    )
    for done in range(version, len(STEPS)):
        db.begin()
        db.execute(STEPS[done])
        db.execute("UPDATE aavalid_format SET version = ?", [done + 1])
        db.commit()
