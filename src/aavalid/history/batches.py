"""One run's results as an Arrow table: the form in which they are stored, or wait beside a held file."""

import io
import json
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

from aavalid.history.definitions import definition_of, digest
from aavalid.history.error_size import error_size
from aavalid.history.file import HistoryError
from aavalid.history.format_1 import upgraded_batch
from aavalid.history.movement import raw_shape
from aavalid.history.snapshot import Definition
from aavalid.history.upgrades import counts_other_ids, previous_rules_verdict
from aavalid.model.catalog import Catalog
from aavalid.model.experiment_results import ExperimentResult
from aavalid.model.results import Result
from aavalid.storage.disk import DiskFolder

_TEXT = "metric segment split verdict metric_verdict previous_rules_verdict failure cause error_reason segment_columns"
_RATES = "false_positive_rate rate_low rate_high lower_rate higher_rate"
_DRAWS = ("p_values", "differences")
_SCHEMA = pa.schema(
    {
        **dict.fromkeys([*_TEXT.split(), "fingerprint", "metric_fingerprint", "definition_id"], pa.string()),
        **dict.fromkeys(["definition", "fields"], pa.large_string()),
        "as_of": pa.date32(),
        "checked_at": pa.timestamp("us"),
        "counts_other_ids": pa.bool_(),
        **dict.fromkeys(["ids", "loaded_ids", "nonzero_ids", "window_days", "rules_version"], pa.int64()),
        **dict.fromkeys([*_RATES.split(), "min_ids_ratio", "error_size", "error_margin", "skewness"], pa.float64()),
        **dict.fromkeys(_DRAWS, pa.large_list(pa.float32())),
    }
)
_EXPERIMENTS_SCHEMA = pa.schema(
    {
        "name": pa.string(),
        "as_of": pa.date32(),
        "checked_at": pa.timestamp("us"),
        "standing": pa.int32(),
        "findings": pa.list_(pa.string()),
        "fields": pa.large_string(),
    }
)
_FORMAT = b"3"


def to_batch(catalog: Catalog, results: Sequence[Result], experiments: Sequence[ExperimentResult] = ()) -> pa.Table:
    """A row for each result. The experiments are stored in the table's metadata, so that a night is one file."""
    if len({(result.metric, result.split, result.as_of) for result in results if result.as_of}) < len(results):
        raise ValueError("each result needs a date, and only one may have a given metric, split and date")
    checked_at = datetime.now(UTC).replace(tzinfo=None)
    shared = {name: _metric_columns(catalog, name) for name in {result.catalog_metric for result in results}}
    rows = [{**shared[result.catalog_metric], **_columns(result), "checked_at": checked_at} for result in results]
    batch = pa.Table.from_pylist(rows, _SCHEMA)
    for name in _DRAWS:
        draws = _single_precision([getattr(result, name) for result in results])
        batch = batch.set_column(_SCHEMA.get_field_index(name), _SCHEMA.field(name), draws)
    checks = [_experiment_columns(experiment, checked_at) for experiment in experiments]
    return batch.replace_schema_metadata({"format": _FORMAT, "experiments": json.dumps(checks, default=str)})


def experiments_in(batch: pa.Table) -> pa.Table:
    checks = json.loads((batch.schema.metadata or {}).get(b"experiments", "[]"))
    return pa.Table.from_pylist(checks).cast(_EXPERIMENTS_SCHEMA) if checks else _EXPERIMENTS_SCHEMA.empty_table()


def spool(folder: Path, batch: pa.Table) -> Path:
    """Saves a batch for the next run. File names sort by time, and a file appears only once it is whole."""
    name, content = f"{time.time_ns()}-{uuid4().hex[:8]}.parquet", io.BytesIO()
    pq.write_table(batch, content)
    DiskFolder(folder).write(name, content.getvalue())
    return folder / name


def spooled(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.parquet"))


def read_spooled(path: Path, warehouse: SecretStr) -> pa.Table:
    try:
        batch = pq.ParquetFile(path).read()
    except pa.ArrowInvalid:
        raise HistoryError(f"The waiting results in {path} are damaged. Delete it, and run its date again.") from None
    written_as = (batch.schema.metadata or {}).get(b"format")
    if written_as == _FORMAT:
        return batch
    return _with_current_columns(batch if written_as else upgraded_batch(batch, warehouse))


def _with_current_columns(batch: pa.Table) -> pa.Table:
    """For results that an earlier release left waiting."""
    rows = []
    for row in batch.to_pylist():
        result, definition = Result.from_dict(json.loads(row["fields"])), Definition(**json.loads(row["definition"]))
        rows.append(row | _definition_columns(definition, result.settings.get("segments", ())) | _columns(result))
    return pa.Table.from_pylist(rows, _SCHEMA)


def _metric_columns(catalog: Catalog, name: str) -> dict[str, object]:
    metric, definition = catalog.metrics[name], definition_of(catalog, name)
    text = json.dumps(asdict(definition))
    return _definition_columns(definition, metric.segments) | {
        "metric": name,
        "min_ids_ratio": metric.min_ids_ratio,
        "fingerprint": definition.fingerprint,
        "definition_id": digest(text),
        "definition": text,
    }


def _definition_columns(definition: Definition, segment_columns: Sequence[str]) -> dict[str, object]:
    return {
        "window_days": definition.window_days,
        "metric_fingerprint": digest(json.dumps(definition.metric_keys, separators=(",", ":"), ensure_ascii=False)),
        "segment_columns": ",".join(segment_columns),
    }


def _columns(result: Result) -> dict[str, object]:
    own, is_error = result.metric_rates, result.verdict == "error"
    low, high = own.rate_interval or (None, None)
    size, margin = (None, None) if is_error else error_size(result)
    shape = raw_shape(result) or result.evidence
    copied = ("split", "as_of", "verdict", "metric_verdict", "cause", "ids", "rules_version")
    return {
        **{name: getattr(result, name) for name in copied},
        **{name: getattr(own, name) for name in ("failure", "false_positive_rate", "lower_rate", "higher_rate")},
        "segment": result.segment or "",
        "loaded_ids": None if result.ids is None else result.ids + (result.dropped_ids or 0),
        "nonzero_ids": result.evidence and result.evidence.nonzero_ids,
        "error_reason": result.reason if is_error else None,
        "rate_low": low,
        "rate_high": high,
        "error_size": size,
        "error_margin": margin,
        "previous_rules_verdict": previous_rules_verdict(result),
        "counts_other_ids": counts_other_ids(result),
        "skewness": shape and shape.skewness,
        "fields": _compact_json(result.to_dict()),
    }


def _experiment_columns(experiment: ExperimentResult, checked_at: datetime) -> dict[str, object]:
    if experiment.as_of is None:
        raise ValueError("each experiment needs a date")
    return {
        "name": experiment.name,
        "as_of": experiment.as_of,
        "checked_at": checked_at,
        "standing": 0 if experiment.error else 1 if experiment.is_unchecked else 2,
        "findings": experiment.findings,
        "fields": _compact_json(experiment.to_dict()),
    }


def _compact_json(fields: object) -> str:
    return json.dumps(fields, separators=(",", ":"))


@np.errstate(over="ignore")
def _single_precision(draws: list[NDArray[np.float64] | None]) -> pa.Array:
    """Built in one piece, since Arrow would otherwise grow its buffer to twice the size."""
    values = np.concatenate([np.empty(0), *(each for each in draws if each is not None)], dtype=np.float32)
    ends = np.cumsum([0, *(0 if each is None else len(each) for each in draws)])
    return pa.LargeListArray.from_arrays(ends, values, mask=pa.array([each is None for each in draws], pa.bool_()))
