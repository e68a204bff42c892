"""One metric in depth, live from the warehouse. This is the only place where IDs are kept."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date

import numpy as np

from aavalid.analysis.checks import analyse, failed
from aavalid.errors import DataError
from aavalid.history.file import HistoryError
from aavalid.history.store import History
from aavalid.model.catalog import Catalog, metric_named
from aavalid.model.remedies import MOST_REMEDIES
from aavalid.model.results import Result
from aavalid.model.settings import MetricSettings
from aavalid.sources.source_data import SourceData
from aavalid.sources.warehouse.extract import extract
from aavalid.stats.sample import Sample
from aavalid.stats.shape import Shape

_SHOWN_IDS = 10


@dataclass(frozen=True)
class ExtremeId:
    """As in the warehouse, before any cap or transform."""

    id: str
    value: float
    denominator: float | None
    variance_share: float


@dataclass(frozen=True)
class Investigation:
    results: list[Result]
    extreme_ids: list[ExtremeId] = field(default_factory=list, repr=False)


def investigate(catalog: Catalog, name: str, as_of: date) -> Investigation:
    name = metric_named(catalog, name)
    metric, earlier = catalog.metrics[name], {}
    metric = metric.changed({"remedies": metric.remedies.model_dump(exclude_defaults=True) | {"count": MOST_REMEDIES}})
    history = History(catalog)
    history.require_reachable()
    with suppress(HistoryError):  # So that the first remedy is the report's
        earlier = history.last_remedies([name], as_of)
    try:
        source = extract(catalog, metric.source, [name], as_of, keep_ids=True)
        found = analyse(name, source.metric_data(metric), metric, thorough=True, earlier=earlier)
        results = [result.dated(as_of) for result in found]
    except DataError as error:
        return Investigation([result.dated(as_of) for result in failed(name, metric, str(error))])
    with suppress(HistoryError):  # History only adds what changed; the rest stands without it.
        results = [*history.preview(results)]
    return Investigation(results, _extreme_ids(source, metric))


def _as_text(id_value: object) -> str:
    """A nullable integer column often arrives as floats."""
    return str(int(id_value) if isinstance(id_value, float) and id_value.is_integer() else id_value)


def _extreme_ids(source: SourceData, settings: MetricSettings) -> list[ExtremeId]:
    data, ids = source.metric_data(settings), source.metric_ids(settings)
    counts = np.ones(len(data.values), np.int64) if data.counts is None else data.counts
    sample = Sample(data.values, counts, data.denominators)
    if ids is None or not sample.has_level or not (shape := Shape.of(sample, _SHOWN_IDS)).spread:
        return []
    return [
        ExtremeId(
            _as_text(ids[row].as_py()),
            float(data.values[row]),
            None if data.denominators is None else float(data.denominators[row]),
            float(share),
        )
        for row, share in zip(shape.extreme_rows, shape.variance_shares, strict=True)
    ]
