"""A history as a small index and many parts, so that a night adds its own files and rewrites only the index.

The index is the history's DuckDB file with its two bulk tables empty, and a note of which part holds each result's
rows. A history in a bucket is kept this way, and so is the last good copy of one on a disk.
"""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path

import pyarrow as pa
from duckdb import DuckDBPyConnection

from aavalid.history.parts import PartLostError, Parts
from aavalid.history.probing import attach
from aavalid.history.queries import run_sql
from aavalid.history.tables import (
    BULK_TABLES,
    attach_new,
    checksums,
    connect,
    copy_database,
    copy_without_rows_of,
    newest_night,
)
from aavalid.storage.folder import Folder

BACKUP_SUFFIX = ".backup"

_RESULTS_PER_PART = 500  # A part passes through memory, and this many results' draws take about 40 MB.
_INDEX_BLOCK_BYTES = 16_384  # Every table takes whole blocks, which by default would add megabytes to each transfer.
_LONGEST_DAYS = 100_000  # Longer than any history, and within the range of dates.


class Archive:
    def __init__(self, folder: Folder, history_name: str) -> None:
        """The last good copy shares its parts with the history that it is a copy of."""
        self.parts = Parts(folder, f"{history_name.removesuffix(BACKUP_SUFFIX)}.parts")

    def pack(self, db: DuckDBPyConnection, earlier: Path | None, index: Path, draws_from: date = date.min) -> None:
        """Writes the parts that the earlier index lacks, and then a new index, from the attached `history`."""
        index.unlink(missing_ok=True)
        attach_new(db, index, "packed", _INDEX_BLOCK_BYTES)
        copy_without_rows_of(db, BULK_TABLES, "history", "packed")
        run_sql(db, "parts_tables")
        generation = 0
        if earlier:
            with _attached(db, earlier, "earlier"):
                generation = _generation(db, "earlier")
                run_sql(db, "parts_kept", draws_from=draws_from)
        for day, result_ids in _nights_not_in(db, "packed.aavalid_parts.details"):
            _insert(db, "packed.aavalid_parts.details", self.parts.write_details(db, generation, day, result_ids))
        for day, result_ids in _nights_not_in(db, "unchanged"):
            if day >= draws_from:
                _insert(db, "packed.aavalid_parts.draws", self.parts.write_draws(db, generation, day, result_ids))
        # With the time in it, the generation still grows when an older index has been restored.
        db.execute("INSERT INTO packed.aavalid_parts.generation VALUES (?)", [max(generation + 1, int(time.time()))])
        db.execute("CHECKPOINT packed; DETACH packed")

    def unpack(self, db: DuckDBPyConnection, index: str, target: str, tell: Callable[[str], None]) -> None:
        """Fills an empty database with the whole history. Both are attached. Draws that are lost are left out."""
        copy_database(db, index, target)
        self.unpack_details(db, index, target)
        query = f"SELECT part, list(result_id) FROM {index}.aavalid_parts.draws GROUP BY ALL ORDER BY min(result_id)"
        for part, result_ids in db.execute(query).fetchall():
            try:
                self.parts.insert_draws(db, f"{target}.simulations", part, result_ids)
            except PartLostError as fault:
                tell(f"Some draws were left out. {fault}")

    def unpack_details(self, db: DuckDBPyConnection, index: str, target: str) -> None:
        query = f"SELECT result_id, part, start, length FROM {index}.aavalid_parts.details ORDER BY result_id"
        places = db.execute(query).fetchall()
        for start in range(0, len(places), step := 16 * _RESULTS_PER_PART):
            texts = self.parts.read_details(places[start : start + step])
            _insert(db, f"{target}.details", pa.table({"result_id": [*texts], "fields": [*texts.values()]}))

    def details(self, index: Path, result_ids: Collection[int]) -> dict[int, str]:
        with connect() as db, _attached(db, index, "packed"):
            query = "FROM packed.aavalid_parts.details WHERE result_id IN (SELECT unnest(?::BIGINT[]))"
            return self.parts.read_details(db.execute(query, [list(result_ids)]).fetchall())

    def sweep(self, index: Path) -> None:
        """Call it once the last good copy is this index, or a later one."""
        with connect() as db, _attached(db, index, "packed"):
            self.parts.sweep(_generation(db, "packed"), _parts_used(db, "packed"))

    def has_every_part(self, index: Path) -> bool:
        with connect() as db, _attached(db, index, "packed"):
            return _parts_used(db, "packed") <= self.parts.sizes().keys()


def is_current(db: DuckDBPyConnection, index: Path, draws_from: date) -> bool:
    """Whether packing the attached `history` would change nothing in the index."""
    with _attached(db, index, "earlier"):
        return checksums(db, "earlier") == checksums(db, "history") and not _draws(db, "earlier", before=draws_from)


def count_draws(index: Path, before: date) -> int:
    with connect() as db, _attached(db, index, "packed"):
        return _draws(db, "packed", before)


def first_kept_night(db: DuckDBPyConnection, keep_draws_days: int | None) -> date:
    """The oldest date whose draws the attached `history` keeps."""
    newest = newest_night(db, "history")
    return newest - timedelta(min(keep_draws_days, _LONGEST_DAYS) - 1) if newest and keep_draws_days else date.min


def _draws(db: DuckDBPyConnection, index: str, before: date) -> int:
    tables = f"{index}.aavalid_parts.draws JOIN {index}.summaries USING (result_id)"
    [(count,)] = db.execute(f"SELECT coalesce(sum(draws), 0) FROM {tables} WHERE as_of < ?", [before]).fetchall()
    return int(count)


def _parts_used(db: DuckDBPyConnection, index: str) -> set[str]:
    query = f"SELECT part FROM {index}.aavalid_parts.details UNION SELECT part FROM {index}.aavalid_parts.draws"
    return {part for (part,) in db.execute(query).fetchall()}


def _generation(db: DuckDBPyConnection, index: str) -> int:
    [(generation,)] = db.execute(f"FROM {index}.aavalid_parts.generation").fetchall()
    return int(generation)


def _nights_not_in(db: DuckDBPyConnection, table: str) -> Iterator[tuple[date, list[int]]]:
    """The IDs of the history's results that the table lacks, by date, and few enough at a time for one part."""
    query = (
        f"SELECT as_of, list(result_id ORDER BY result_id) FROM entries ANTI JOIN {table} USING (result_id) "
        "GROUP BY as_of ORDER BY min(result_id)"
    )
    for day, result_ids in db.execute(query).fetchall():
        for start in range(0, len(result_ids), _RESULTS_PER_PART):
            yield day, result_ids[start : start + _RESULTS_PER_PART]


def _insert(db: DuckDBPyConnection, table: str, rows: pa.Table) -> None:
    db.register("new_rows", rows)
    db.execute(f"INSERT INTO {table} BY NAME FROM new_rows")
    db.unregister("new_rows")


@contextmanager
def _attached(db: DuckDBPyConnection, index: Path, name: str) -> Iterator[None]:
    attach(db, index, name)
    yield
    db.execute(f"DETACH {name}")
