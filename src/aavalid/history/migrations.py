"""The format's version, and the steps from one version to the next."""

import json
from importlib.resources import files

from duckdb import DuckDBPyConnection
from pydantic import SecretStr

from aavalid.history.error_size import error_size
from aavalid.history.format_1 import upgraded_definition, upgraded_result
from aavalid.history.queries import make_views
from aavalid.model.results import Result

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


def needs_rewrite(db: DuckDBPyConnection) -> bool:
    """Whether what a migration removed may still lie in the file's free blocks. The format must be the current one."""
    return bool(db.execute("FROM aavalid_format WHERE needs_rewrite").fetchall())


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
    db.create_function("stored_error_size", _stored_error_size, ["VARCHAR"], "DOUBLE[]")
    for done in range(version, len(STEPS)):
        db.begin()
        db.execute(STEPS[done])
        db.execute("UPDATE aavalid_format SET version = ?", [done + 1])
        if version and done + 1 == len(STEPS):
            db.execute("UPDATE aavalid_format SET needs_rewrite = true")
            make_views(db)  # The saved views read the old tables, and this may be a command that writes nothing.
        db.commit()


def _stored_error_size(text: str) -> list[float]:
    return list(error_size(Result.from_dict(json.loads(text))))
