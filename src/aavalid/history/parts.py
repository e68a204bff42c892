"""The files of an archive that hold results' details and draws. Each is written once, and never changed."""

import gzip
import hashlib
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from itertools import accumulate
from pathlib import Path

import pyarrow as pa
from duckdb import DuckDBPyConnection

from aavalid.history.file import HistoryError
from aavalid.sources.query.value_sql import literal
from aavalid.storage.folder import Folder

_PARALLEL_REQUESTS = 16

Place = tuple[int, str, int, int]
"""A result's ID, its part, and the start and the length of its details there."""


class Parts:
    """A part is named GENERATION_DATE_DIGEST.KIND, with the generation of the index that its writer started from."""

    def __init__(self, folder: Folder, subfolder: str) -> None:
        self._folder, self._subfolder = folder, subfolder

    def write_details(self, db: DuckDBPyConnection, generation: int, day: date, result_ids: Sequence[int]) -> pa.Table:
        """Each result is a gzip member of its own, so that a reader can fetch and check it without the others."""
        query = f"SELECT result_id, fields FROM history.details WHERE {_among(result_ids)} ORDER BY result_id"
        rows = db.execute(query).fetchall()
        members = [gzip.compress(f"{fields}\n".encode(), 6, mtime=0) for _, fields in rows]
        part = self._write(generation, day, "details.jsonl.gz", b"".join(members))
        self._read(part)  # Later reports need it, so a bad upload must stop this commit.
        lengths = [len(member) for member in members]
        starts = [0, *accumulate(lengths)][:-1]
        ids = [result_id for result_id, _ in rows]
        return pa.table({"result_id": ids, "part": [part] * len(rows), "start": starts, "length": lengths})

    def write_draws(self, db: DuckDBPyConnection, generation: int, day: date, result_ids: Sequence[int]) -> pa.Table:
        rows = f"FROM history.simulations WHERE {_among(result_ids)}"
        counts = db.sql(f"SELECT result_id, count(*) AS draws {rows} GROUP BY ALL ORDER BY ALL").to_arrow_table()
        part = ""
        if len(counts):
            with tempfile.TemporaryDirectory(prefix="aavalid-") as scratch:
                draft = Path(scratch, "draws.parquet")
                db.execute(f"COPY ({rows}) TO {literal(draft)} (FORMAT parquet, COMPRESSION zstd, PARQUET_VERSION v2)")
                part = self._write(generation, day, "draws.parquet", draft.read_bytes())
        return counts.append_column("part", pa.array([part] * len(counts), pa.string()))

    def read_details(self, places: Iterable[Place]) -> dict[int, str]:
        by_part: dict[str, dict[int, tuple[int, int]]] = defaultdict(dict)
        for result_id, part, start, length in places:
            by_part[part][result_id] = start, length

        def read(part: str) -> dict[int, str]:
            try:
                members = self._folder.read_ranges(self._name(part), list(by_part[part].values()))
                texts = [zlib.decompress(member, 31).decode().removesuffix("\n") for member in members]
            except (FileNotFoundError, zlib.error):
                raise self._lost(part) from None
            return dict(zip(by_part[part], texts, strict=True))

        with ThreadPoolExecutor(_PARALLEL_REQUESTS) as threads:
            return {result_id: text for texts in threads.map(read, by_part) for result_id, text in texts.items()}

    def insert_draws(self, db: DuckDBPyConnection, table: str, part: str, result_ids: Sequence[int]) -> None:
        with tempfile.TemporaryDirectory(prefix="aavalid-") as scratch:
            (copy := Path(scratch, "draws.parquet")).write_bytes(self._read(part))
            db.execute(f"INSERT INTO {table} BY NAME FROM read_parquet({literal(copy)}) WHERE {_among(result_ids)}")

    def sizes(self) -> dict[str, int]:
        return {name.rpartition("/")[2]: size for name, size in self._folder.names(self._subfolder).items()}

    def sweep(self, generation: int, used: Collection[str]) -> None:
        """Deletes the parts that the index of this generation doesn't use, and that no later index can.

        A writer that started from an older index can no longer commit. One that started from this index still may.
        """
        started_from = {part: part.partition("_")[0] for part in self.sizes() if part not in used}
        unused = [part for part, its in started_from.items() if its.isdecimal() and int(its) < generation]
        self._folder.delete([self._name(part) for part in unused])

    def _write(self, generation: int, day: date, kind: str, content: bytes) -> str:
        part = f"{generation}_{day}_{_digest(content)}.{kind}"
        self._folder.write(self._name(part), content)
        return part

    def _read(self, part: str) -> bytes:
        try:
            content = self._folder.read(self._name(part))
        except FileNotFoundError:
            raise self._lost(part) from None
        if f"_{_digest(content)}." not in part:
            raise self._lost(part)
        return content

    def _name(self, part: str) -> str:
        return f"{self._subfolder}/{part}"

    def _lost(self, part: str) -> "PartLostError":
        return PartLostError(
            f"The history's file {self._name(part)} is missing or damaged. Check {part.split('_')[1]} again, "
            "with `aavalid backfill --replace`. If a lifecycle rule deletes old objects there, turn it off."
        )


class PartLostError(HistoryError):
    """A part that the index names is not there, or not as it was written."""


def _among(result_ids: Sequence[int]) -> str:
    """The bounds let DuckDB skip the other nights' row groups."""
    listed = ", ".join(map(str, result_ids))
    return f"result_id BETWEEN {min(result_ids)} AND {max(result_ids)} AND result_id IN ({listed})"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
