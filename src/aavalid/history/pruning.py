"""Drops old draws, and gives their space back."""

from dataclasses import dataclass
from datetime import date

from duckdb import DuckDBPyConnection

from aavalid.history.file import HistoryFile
from aavalid.history.queries import run_sql
from aavalid.history.tables import copy_without_rows_of


@dataclass(frozen=True)
class Pruned:
    draws: int
    """How many were dropped."""
    bytes_before: int
    bytes_after: int


def prune(file: HistoryFile, before: date) -> Pruned:
    """DuckDB doesn't shrink a file when rows are deleted, so what stays is copied to a new one."""
    if not file.exists:
        return Pruned(0, 0, 0)
    with file.writing() as db:
        db.commit()
        db.execute("CHECKPOINT history")
        size, draws = file.path.stat().st_size, _count_draws(db, "history")
        with file.replacing(db, "pruned"):
            copy_without_rows_of(db, ["main.simulations"], "history", "pruned")
            run_sql(db, "prune", before=before)
            dropped = draws - _count_draws(db, "pruned")
        return Pruned(dropped, size, file.path.stat().st_size)


def _count_draws(db: DuckDBPyConnection, database: str) -> int:
    [(count,)] = db.execute(f"SELECT count(*) FROM {database}.simulations").fetchall()
    return int(count)
