"""One run's results as an Arrow table: the form in which they are stored, or wait beside a held file."""

import json
import os
import time
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pydantic import SecretStr

from aavalid.history.definitions import definition_of, digest, source_fingerprint
from aavalid.history.file import HistoryError
from aavalid.history.format_1 import upgraded_batch
from aavalid.model.catalog import Catalog
from aavalid.model.results import Result

_SCHEMA = pa.schema(
    {
        **dict.fromkeys(["metric", "segment", "split", "verdict", "fingerprint", "definition_id"], pa.string()),
        "source_fingerprint": pa.string(),
        **dict.fromkeys(["definition", "fields"], pa.large_string()),
        "as_of": pa.date32(),
        "checked_at": pa.timestamp("us"),
        **dict.fromkeys(["ids", "loaded_ids"], pa.int64()),
        **dict.fromkeys(["min_ids_ratio", "false_positive_rate", "rate_low", "rate_high"], pa.float64()),
        **dict.fromkeys(["lower_rate", "higher_rate"], pa.float64()),
        **dict.fromkeys(["p_values", "differences"], pa.large_list(pa.float32())),
    },
    metadata={"format": "2"},
)


def to_batch(catalog: Catalog, results: Sequence[Result]) -> pa.Table:
    if len({(result.metric, result.split, result.as_of) for result in results if result.as_of}) < len(results):
        raise ValueError("each result needs a date, and only one may have a given metric, split and date")
    checked_at = datetime.now(UTC).replace(tzinfo=None)
    shared = {name: _metric_columns(catalog, name) for name in {result.catalog_metric for result in results}}
    rows = [{**shared[result.catalog_metric], **_columns(result), "checked_at": checked_at} for result in results]
    batch = pa.Table.from_pylist(rows, _SCHEMA)
    for name in ("p_values", "differences"):
        draws = _single_precision([getattr(result, name) for result in results])
        batch = batch.set_column(_SCHEMA.get_field_index(name), _SCHEMA.field(name), draws)
    return batch


def spool(folder: Path, batch: pa.Table) -> Path:
    """Names sort by time, and appear only once the file is whole."""
    folder.mkdir(exist_ok=True)
    draft = folder / f"{time.time_ns()}-{uuid4().hex[:8]}.part"
    try:
        with draft.open("wb") as file:
            pq.write_table(batch, file)
            file.flush()
            os.fsync(file.fileno())
        return draft.replace(draft.with_suffix(".parquet"))
    finally:
        draft.unlink(missing_ok=True)


def spooled(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.parquet"))


def read_spooled(path: Path, warehouse: SecretStr) -> pa.Table:
    try:
        batch = pq.ParquetFile(path).read()
    except pa.ArrowInvalid:
        raise HistoryError(f"The waiting results in {path} are damaged. Delete it, and run its date again.") from None
    return batch if b"format" in (batch.schema.metadata or {}) else upgraded_batch(batch, warehouse)


def _metric_columns(catalog: Catalog, name: str) -> dict[str, object]:
    definition = definition_of(catalog, name)
    text = json.dumps(asdict(definition))
    return {
        "metric": name,
        "min_ids_ratio": catalog.metrics[name].min_ids_ratio,
        "fingerprint": definition.fingerprint,
        "source_fingerprint": source_fingerprint(definition),
        "definition_id": digest(text),
        "definition": text,
    }


def _columns(result: Result) -> dict[str, object]:
    low, high = result.rate_interval or (None, None)
    copied = ("split", "as_of", "verdict", "ids", "false_positive_rate", "lower_rate", "higher_rate")
    return {
        **{name: getattr(result, name) for name in copied},
        "loaded_ids": result.ids and result.ids + (result.dropped_ids or 0),
        "segment": result.segment or "",
        "rate_low": low,
        "rate_high": high,
        "fields": json.dumps(result.to_dict(), separators=(",", ":")),
    }


@np.errstate(over="ignore")
def _single_precision(draws: list[NDArray[np.float64] | None]) -> pa.Array:
    """Built whole, since Arrow would grow its buffer row by row, to twice the size."""
    values = np.concatenate([np.empty(0), *(each for each in draws if each is not None)], dtype=np.float32)
    ends = np.cumsum([0, *(0 if each is None else len(each) for each in draws)])
    return pa.LargeListArray.from_arrays(ends, values, mask=pa.array([each is None for each in draws], pa.bool_()))
