"""Copies and compares whole histories that are attached to one connection."""

from collections.abc import Collection
from datetime import date
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from aavalid.history.queries import run_sql
from aavalid.sources.query.value_sql import literal

BULK_TABLES = ("main.details", "main.simulations", "aavalid_parts")
"""Nearly all of a history's bytes, and the schema that stands for them in an index. The change rules read none."""

_CONFIG = {"autoinstall_known_extensions": "false", "temp_directory": ""}


def connect() -> DuckDBPyConnection:
    db = duckdb.connect(config=dict(_CONFIG))
    db.execute("SET enable_progress_bar = false")
    return db


def attach_new(db: DuckDBPyConnection, path: Path, name: str, block_bytes: int = 262_144) -> None:
    """In the storage format that DuckDB 1.x can open too."""
    db.execute(f"ATTACH {literal(path)} AS {name} (TYPE duckdb, STORAGE_VERSION 'v1.0.0', BLOCK_SIZE {block_bytes})")


def copy_database(db: DuckDBPyConnection, source: str, target: str) -> None:
    """The copy of an archive's index is an ordinary history whose bulk tables are empty."""
    db.execute(f"COPY FROM DATABASE {source} TO {target}; DROP SCHEMA IF EXISTS {target}.aavalid_parts CASCADE")


def copy_without_rows_of(db: DuckDBPyConnection, emptied: Collection[str], source: str, target: str) -> None:
    """Tables and views that a user has added are copied too."""
    db.execute(f"COPY FROM DATABASE {source} TO {target} (SCHEMA)")
    for table in _tables(db, source, emptied):
        db.execute(f"INSERT INTO {target}.{table} FROM {source}.{table}")


def checksums(db: DuckDBPyConnection, database: str, without: Collection[str] = BULK_TABLES) -> dict[str, object]:
    """By table. Reading every row also makes DuckDB check every block of them."""
    return {
        table: db.execute(f"SELECT count(*), sum(hash(one_row)) FROM {database}.{table} AS one_row").fetchall()
        for table in _tables(db, database, without)
    }


def newest_night(db: DuckDBPyConnection, database: str) -> date | None:
    [(newest,)] = db.execute(f"SELECT max(as_of) FROM {database}.summaries").fetchall()
    return newest if isinstance(newest, date) else None


def is_index(db: DuckDBPyConnection, database: str) -> bool:
    """Whether it is the index of an archive, which has the bulk tables' rows in other files."""
    query = "FROM duckdb_schemas() WHERE database_name = ? AND schema_name = 'aavalid_parts'"
    return bool(db.execute(query, [database]).fetchall())


def _tables(db: DuckDBPyConnection, database: str, without: Collection[str]) -> list[str]:
    return [name for (name,) in run_sql(db, "tables_of", database=database, without=list(without)).fetchall()]
