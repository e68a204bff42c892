"""What counts as a metric's definition."""

import hashlib
import json
from functools import lru_cache

from aavalid.history.snapshot import Definition
from aavalid.model.catalog import Catalog
from aavalid.sources.warehouse.sql_text import normalised

# Splits and segments add results beside the others; the rest change only precision or advice.
_NOT_DEFINING = ("seed", "simulations", "splits", "segments", "diagnose")
_normalised = lru_cache(normalised)


def definition_of(catalog: Catalog, metric_name: str) -> Definition:
    metric = catalog.metrics[metric_name]
    source = catalog.sources[metric.source]
    population = source.population
    # Defaults are left out, so that a release that adds a setting redefines nothing.
    defining = {key: value for key, value in metric.written().items() if key not in _NOT_DEFINING}
    defining["source"] = {
        **source.model_dump(include={"id", "window_days", "grain", "event_time"}, exclude_defaults=True),
        "query": _normalised(source.query),
        "population": population and [_normalised(population.query), population.entry_time],
    }
    return Definition(
        source=metric.source,
        sql=source.query,
        window_days=source.window_days,
        fingerprint=digest(json.dumps(defining, sort_keys=True)),
        population_sql=population.query if population else None,
    )


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
