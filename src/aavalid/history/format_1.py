"""Brings what format 1 stored up to date. This is the one place where labels are parsed back."""

import json
from dataclasses import asdict, fields, replace
from string import ascii_uppercase
from typing import Any

import pyarrow as pa
from pydantic import SecretStr

from aavalid.history.definitions import defining
from aavalid.model.analysis import Analysis
from aavalid.model.results import rounded
from aavalid.model.series import Segment, SeriesKey
from aavalid.model.settings import MetricSettings
from aavalid.model.splits import Comparison, parse_split
from aavalid.sources.warehouse.sql_text import without_comments

_EXTREME_VALUES = ("largest_value", "top_values", "top_denominators", "stuck_at")
_FEWEST_MIXED = 2  # The mean of so few values, or of a constant, would reveal the values.


def upgraded_result(text: str) -> str:
    """Adds the key and the analysis, and rounds the values that could identify someone."""
    stored = json.loads(text)
    key, analysis = _key(stored), _analysis(stored["settings"])
    if key.segment:
        analysis = replace(analysis, size=None)  # Its share of the planned size was not stored.
    if evidence := stored["evidence"]:
        evidence |= {name: _rounded(evidence[name]) for name in _EXTREME_VALUES}
        if evidence["nonzero_ids"] <= _FEWEST_MIXED or not evidence["top_values"]:
            evidence["mean"] = rounded(evidence["mean"])
    return json.dumps(stored | {"key": asdict(key), "analysis": asdict(analysis)}, separators=(",", ":"))


def upgraded_definition(text: str, result_text: str, warehouse: SecretStr) -> str:
    """Drops the SQL's comments, and takes the metric's keys from one of its results."""
    stored = json.loads(text)
    queries = {name: stored[name] and without_comments(stored[name], warehouse) for name in ("sql", "population_sql")}
    return json.dumps(stored | queries | {"metric_keys": defining(json.loads(result_text).get("settings", {}))})


def upgraded_batch(batch: pa.Table, warehouse: SecretStr) -> pa.Table:
    """Results that were left waiting beside the history."""
    rows = [
        row
        | {
            "fields": upgraded_result(row["fields"]),
            "definition": upgraded_definition(row["definition"], row["fields"], warehouse),
        }
        for row in batch.to_pylist()
    ]
    return pa.Table.from_pylist(rows, batch.schema)


def _key(stored: dict[str, Any]) -> SeriesKey:
    """From labels such as 'revenue[country=UK]' and '34/33/33 (C)'."""
    shares, _, letter = stored["split"].removesuffix(")").partition(" (")
    comparison = Comparison(parse_split(shares), ascii_uppercase.index(letter or "B"))
    if (label := stored["segment"]) is None:
        return SeriesKey(stored["metric"], None, comparison)
    # A column's name and a level may both hold an equals sign.
    declared = [name for name in stored["settings"].get("segments", ()) if label.lower().startswith(f"{name.lower()}=")]
    length = len(declared[0]) if declared else label.index("=")
    return SeriesKey(
        stored["metric"].removesuffix(f"[{label}]"), Segment(label[:length], label[length + 1 :]), comparison
    )


def _analysis(settings: dict[str, Any]) -> Analysis:
    try:
        return MetricSettings(**settings).analysis
    except ValueError:  # A combination that is now refused.
        return Analysis(**{field.name: settings[field.name] for field in fields(Analysis) if field.name in settings})


def _rounded(value: float | list[float] | None) -> object:
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    return value and rounded(value)
