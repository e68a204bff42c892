"""What counts as a metric's definition, and how two differ."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from aavalid.history.snapshot import Definition
from aavalid.model.catalog import Catalog
from aavalid.model.tracked import Edit
from aavalid.sources.warehouse.sql_text import normalised, without_comments

# Splits and segments add results beside the others; the rest change only precision or advice.
_NOT_DEFINING = ("seed", "simulations", "splits", "segments", "diagnose", "remedies")
_DEFINING_OF_SOURCE = {"id", "window_days", "grain", "event_time", "period", "washout"}
_normalised = lru_cache(normalised)
_without_comments = lru_cache(without_comments)


def definition_of(catalog: Catalog, metric_name: str) -> Definition:
    metric = catalog.metrics[metric_name]
    source = catalog.sources[metric.source]
    population = source.population
    # Defaults are left out, so that a release that adds a setting redefines nothing.
    metric_keys = defining(metric.non_default())
    source_keys = source.model_dump(mode="json", include=_DEFINING_OF_SOURCE, exclude_defaults=True)
    queries = {
        "query": _normalised(source.query),
        "population": population and [_normalised(population.query), population.entry_time],
    }
    return Definition(
        source=metric.source,
        sql=_without_comments(source.query, catalog.warehouse),
        window_days=source.window_days,
        fingerprint=digest(json.dumps(metric_keys | {"source": source_keys | queries}, sort_keys=True)),
        population_sql=_without_comments(population.query, catalog.warehouse) if population else None,
        metric_keys=metric_keys,
        source_keys=source_keys | {"entry_time": population.entry_time if population else None},
    )


def defining(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in _NOT_DEFINING}


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def edits_between(before: Definition, now: Definition) -> tuple[Edit, ...]:
    if before.fingerprint == now.fingerprint:
        return ()
    edits = list(_edited_keys(before.metric_keys, now.metric_keys))
    if before.source_keys is None or now.source_keys is None:
        edits += _edited_keys({"window_days": before.window_days}, {"window_days": now.window_days})
    else:
        edits += _edited_keys(before.source_keys, now.source_keys)
    for name, old, new in [("SQL", before.sql, now.sql), ("population", before.population_sql, now.population_sql)]:
        if _normalised(old or "") != _normalised(new or ""):
            edits.append(Edit(f"the {name}"))
    return tuple(edits) or (Edit("the source"),)


def _edited_keys(before: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[Edit]:
    for key in sorted(before.keys() | now.keys()):
        if before.get(key) != now.get(key):
            yield Edit(key, _as_written(before.get(key)), _as_written(now.get(key)))


def _as_written(value: object) -> str | None:
    if isinstance(value, float):
        return f"{value:.15g}"
    return None if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
