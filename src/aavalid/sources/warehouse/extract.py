"""Reads a source: its columns first, which costs the warehouse no work, and then only those that metrics need."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from itertools import starmap

import numpy as np
import pyarrow as pa

from aavalid.errors import DataError
from aavalid.model.catalog import Catalog, Metric
from aavalid.model.source import USUAL_SAMPLE_IDS, Population, Source
from aavalid.sources.checks.freshness import check_freshness
from aavalid.sources.checks.rows import check_result
from aavalid.sources.columns import without_decimals
from aavalid.sources.query.layout import ARM, EXPERIMENT, Layout, Part
from aavalid.sources.query.per_unit_sql import per_unit_sql
from aavalid.sources.query.timeline import Span
from aavalid.sources.query.unit_query import UnitQuery, unit_queries
from aavalid.sources.query.value_sql import ValueSql
from aavalid.sources.sampling.arm_moments import MomentsByArm, Variables, arm_moments
from aavalid.sources.sampling.sampled_data import SampledData, refuse_unsampled
from aavalid.sources.sampling.sampler import read_sample, sampling_statements
from aavalid.sources.source_data import SourceData
from aavalid.sources.values.compact import compacted
from aavalid.sources.values.unit_table import UnitTable, total
from aavalid.sources.warehouse.driver_errors import WithheldError
from aavalid.sources.warehouse.queries import Queries
from aavalid.sources.warehouse.queries import WhereColumnError as WhereColumnError
from aavalid.sources.warehouse.reading import OversizedError, Shrink

LINT_ROWS = 1_000
"""Where only rows can show a mistake, such as a filter that fails on some values, `lint` tries this many."""


def extract(
    catalog: Catalog,
    source_name: str,
    metric_names: Iterable[str],
    as_of: date,
    *,
    keep_ids: bool = False,
    where: str | None = None,
) -> SourceData:
    """Raises DataError if the whole source fails. One metric's error waits until its data is asked for.

    `where` chooses rows of the population, if there is one, or else of the source. If they lack one of its columns,
    the error is a WhereColumnError.
    """
    source, metrics = catalog.sources[source_name], [catalog.metrics[name] for name in metric_names]
    queries = Queries(catalog, source, as_of)
    _check_freshness(queries, source, as_of)
    try:
        layout = queries.prepare(metrics, where)
        return _source_data(queries, layout, metrics, source.sample_ids, layout.key_parts if keep_ids else [])
    except OversizedError as error:
        advice = (
            "lower `sample_ids`" if source.sample_ids else f"set `sample_ids: {USUAL_SAMPLE_IDS}` to check a sample"
        )
        raise DataError(f"{error}, or {advice}") from None


class ExperimentSource:
    """A source of timed events, with an exposure table as its population. Each statement serves all of `spans`.

    The query of `exposures` has the columns `experiment` and `arm`.
    """

    def __init__(
        self, catalog: Catalog, source_name: str, metrics: list[Metric], exposures: Population, spans: Sequence[Span]
    ) -> None:
        source = catalog.sources[source_name]
        start, end = min(span.start for span in spans), max(span.end for span in spans)
        whole = source.model_copy(update={"population": exposures, "window_days": (end - start).days})
        self._queries, self._metrics, self._spans = Queries(catalog, whole, end), metrics, spans
        _check_freshness(self._queries, whole, end)
        self._layout = self._queries.prepare(metrics, experiments=tuple(spans), more_columns=source.population)

    def units(self, salt: str | None = None) -> dict[str, SourceData]:
        """For each experiment that has an exposure, a row per exposed ID, with the ID or its pseudonym."""
        assert self._layout.timeline is not None, "experiments need times"
        layout = replace(self._layout, timeline=replace(self._layout.timeline, salt=salt))
        data = _source_data(self._queries, layout, self._metrics, None, layout.key_parts)
        numbered = np.arange(len(self._spans) + 1)
        edges = [np.searchsorted(total(table.columns, EXPERIMENT), numbered).tolist() for table in data.tables]
        found = {}
        for number, span in enumerate(self._spans):
            runs = [each[number : number + 2] for each in edges]
            if all(first < stop for first, stop in runs):
                tables = tuple(table.between(*run) for table, run in zip(data.tables, runs, strict=True))
                found[span.name] = SourceData(data.layout.of_experiment(span), tables)
        return found

    def samples(self, sample_ids: int) -> Iterator[SourceData]:
        """A weighted sample of each experiment, without the IDs that were in several arms."""
        data = _source_data(self._queries, self._layout, self._metrics, sample_ids, [EXPERIMENT, ARM])
        assert isinstance(data, SampledData)
        return starmap(data.of_experiment, enumerate(self._spans))

    def moments(self, wanted: Sequence[tuple[int, Variables]]) -> list[MomentsByArm]:
        return arm_moments(ValueSql(self._layout, self._queries.dialect), wanted, partial(_run, self._queries))


def statements(catalog: Catalog, source_name: str, metric_names: Iterable[str], as_of: date) -> list[str]:
    """The statements that read a sound source's rows. They depend on its columns, which the warehouse is asked for."""
    source, metrics = catalog.sources[source_name], [catalog.metrics[name] for name in metric_names]
    queries = Queries(catalog, source, as_of, LINT_ROWS)
    selects = _selects(ValueSql(queries.prepare(metrics), queries.dialect), source, metrics)
    freshness = [queries.bound(source.freshness.query)] if source.freshness else []
    return [*freshness, *map(queries.statement, selects)]


def check_columns(catalog: Catalog, source_name: str, metric_names: Iterable[str], as_of: date) -> dict[str, str]:
    """Each metric's error that shows without reading the source. Raises DataError if the whole source fails."""
    source, metrics = catalog.sources[source_name], {name: catalog.metrics[name] for name in metric_names}
    queries = Queries(catalog, source, as_of, LINT_ROWS)
    if source.freshness:
        queries.first_rows(source.freshness.query, 0, "freshness")
    layout = queries.without_failing_filters(queries.prepare(metrics.values()))
    for name in source.pre_experiment:
        try:
            layout.attribute(name)
        except DataError as error:
            raise DataError(f"in `pre_experiment`, {error}") from None
    for select in _selects(ValueSql(layout, queries.dialect), source, list(metrics.values())):
        queries.plan_only(select)
    errors = {}
    for name, metric in metrics.items():
        try:
            layout.parts(metric)
            layout.require_numbers(metric)
            if source.sample_ids:
                refuse_unsampled(metric)
        except DataError as error:
            errors[name] = str(error)
    return errors


def _check_freshness(queries: Queries, source: Source, as_of: date) -> None:
    if source.freshness:
        newest = queries.first_rows(source.freshness.query, 2, "freshness")
        check_freshness(newest, as_of, source.freshness.max_lag_hours)


def _source_data(
    queries: Queries, layout: Layout, metrics: list[Metric], sample_ids: int | None, extra: Sequence[Part]
) -> SourceData:
    values = ValueSql(layout, queries.dialect)
    try:
        if sample_ids:
            return read_sample(values, metrics, sample_ids, partial(_run, queries), extra)
        found = unit_queries(layout, metrics, queries.dialect.max_totals, extra)
        return SourceData(layout, tuple(_unit_table(queries, values, query) for query in found))
    except WithheldError:
        # One filter that fails on a value stops the statement that all the metrics share.
        usable = queries.without_failing_filters(layout)
        if usable.filter_errors == layout.filter_errors:
            raise
    return _source_data(queries, usable, metrics, sample_ids, extra)


def _selects(values: ValueSql, source: Source, metrics: list[Metric]) -> list[str]:
    if source.sample_ids:
        return sampling_statements(values, metrics)
    found = unit_queries(values.layout, metrics, values.dialect.max_totals)
    return [per_unit_sql(values, query.parts) for query in found]


def _run(queries: Queries, select: str, shrink: Shrink | None = None) -> pa.Table:
    try:
        return queries.run(select, shrink)
    except WithheldError:
        queries.plan_only(select)  # If the error lies in the SQL, its words can be shown.
        raise


def _unit_table(queries: Queries, values: ValueSql, query: UnitQuery) -> UnitTable:
    result = _run(queries, per_unit_sql(values, query.parts), partial(_shrunk, query))
    check_result(query, result, values, queries.run)
    return UnitTable.of(query, result)


def _shrunk(query: UnitQuery, place: int, column: pa.ChunkedArray) -> pa.ChunkedArray:
    """An ID keeps all its digits."""
    return column if query.parts[place].role == "id" else compacted(without_decimals(column))
