"""Every use of MetricFlow, whose Python API is declared unstable.

MetricFlow resolves a metric's expression, filters and joins, and ends by aggregating. We take its plan from just before
that step, so that aavalid has the events: it can then count from each ID's entry, take quantiles and replay looks.
"""

import dataclasses
import json
import logging
import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from metricflow.engine.metricflow_engine import MetricFlowEngine, MetricFlowQueryRequest
from metricflow.protocols.sql_client import SqlEngine
from metricflow.sql.optimizer.optimization_levels import SqlOptimizationLevel
from metricflow.sql.sql_plan import SqlPlan, SqlSelectColumn
from metricflow_semantic_interfaces.implementations.elements.dimension import PydanticDimension
from metricflow_semantic_interfaces.type_enums.aggregation_type import AggregationType
from metricflow_semantics.model.dbt_manifest_parser import parse_manifest_from_dbt_generated_manifest
from metricflow_semantics.model.semantic_manifest_lookup import SemanticManifestLookup
from metricflow_semantics.sql.sql_exprs import SqlAggregateFunctionExpression
from sqlglot import exp

from aavalid.catalog.imports.compiled import UnsupportedError
from aavalid.errors import SettingsError

ID, TIME, VALUE = "aavalid_id", "aavalid_time", "aavalid_value"

_RENDERERS = {
    "athena": ("athena", "Athena"),
    "bigquery": ("big_query", "BigQuery"),
    "clickhouse": ("clickhouse", "ClickHouse"),
    "databricks": ("databricks", "Databricks"),
    "duckdb": ("duckdb_renderer", "DuckDb"),
    "postgres": ("postgres", "PostgresSQL"),
    "snowflake": ("snowflake", "Snowflake"),
    "trino": ("trino", "Trino"),
}
# MetricFlow numbers its subqueries from 0, and its tables from 10000.
_NUMBERED_NAME = re.compile(r"(\bsubq|\b\w+_src(?=_1\d{4}\b)|aavalid_[a-z]+)_\d+\b")
_METRIC_IN_FILTER = re.compile(r"\bMetric\b\s*\(")

# Its warnings are about how dbt writes a manifest, which a user of aavalid can't change.
logging.getLogger("metricflow_semantic_interfaces").setLevel(logging.ERROR)


class SemanticLayer:
    """`metrics` and `models` hold the manifest's own keys as plain values, the same for either of dbt's YAML specs."""

    def __init__(self, path: Path, dialect: str) -> None:
        known = [name for name in _RENDERERS if name.upper() in SqlEngine.__members__]  # Older releases have fewer.
        if dialect not in known:
            raise SettingsError(f"This MetricFlow writes no SQL for this warehouse, only for {', '.join(known)}")
        (module, prefix), engine = _RENDERERS[dialect], SqlEngine[dialect.upper()]
        self._dialect = dialect
        self._compiled = cache(self._unaggregated)
        self._numbers: dict[tuple[str, ...], int] = {}
        self._renderer = getattr(import_module(f"metricflow.sql.render.{module}"), f"{prefix}SqlPlanRenderer")()
        client: Any = SimpleNamespace(sql_engine_type=engine, sql_plan_renderer=self._renderer)
        try:
            manifest = parse_manifest_from_dbt_generated_manifest(path.read_text(encoding="utf-8-sig"))
            self.metrics: dict[str, Any] = {one.name: json.loads(one.json()) for one in manifest.metrics}
            self.models: dict[str, Any] = {one.name: json.loads(one.json()) for one in manifest.semantic_models}
            self._extend(manifest)
            self._engine = MetricFlowEngine(SemanticManifestLookup(manifest), client)
        except Exception as error:  # MetricFlow has no common base for its errors
            raise SettingsError(
                f"MetricFlow can't read it as the semantic_manifest.json that `dbt parse` writes: {_summary(error)}"
            ) from None

    def clock(self, name: str) -> tuple[str, str]:
        """The model and the time dimension of a simple metric."""
        aggregation = self.metrics[name]["type_params"]["metric_aggregation_params"]
        model = self.models[aggregation["semantic_model"]]
        return model["name"], aggregation["agg_time_dimension"] or model["defaults"]["agg_time_dimension"]

    def value_sql(self, name: str) -> str:
        return str(self.metrics[name]["type_params"]["expr"] or name)

    def entity_sql(self, name: str, entity: str) -> str | None:
        """How a simple metric's own model computes the entity."""
        entities = self.models[self.clock(name)[0]]["entities"]
        return next((one["expr"] or one["name"] for one in entities if one["name"] == entity), None)

    def rows(self, name: str, filters: tuple[str, ...], entity: str, dimensions: tuple[str, ...]) -> str:
        """SQL for a simple metric's events: ID, TIME, VALUE and the dimensions."""
        values, filters = self._values_of(name), (*filters_of(self.metrics[name]), *filters)
        return self._compiled(values, values, filters, entity, self._time_of(name), dimensions)

    def all_rows(self, name: str, entity: str, dimensions: tuple[str, ...]) -> str:
        """As `rows`, for every row of the metric's model, whatever its filters."""
        ones = self._own("values", *self.clock(name), "1")
        return self._compiled(ones, ones, (), entity, self._time_of(name), dimensions)

    def conversions(self, name: str, filters: tuple[str, ...], entity: str, dimensions: tuple[str, ...]) -> str:
        """As `rows`, for a conversion metric's conversions before :end, each at the time of its base event."""
        base = self.metrics[name]["type_params"]["conversion_type_params"]["base_metric"]["name"]
        time = self._dimension(base, self._own("last", name))
        in_window = f"{{{{ Dimension('{time}') }}}} >= :start"  # spares the join all earlier base events
        copy, converted = self._own("metric", name), self._own("converted", name)
        return self._compiled(copy, converted, (*filters, in_window), entity, time, dimensions)

    def _own(self, purpose: str, *key: str) -> str:
        """A name for something that we add. It is numbered, so that a metric's SQL doesn't change with its name."""
        return f"aavalid_{purpose}_{self._numbers.setdefault((purpose, *key), len(self._numbers))}"

    def _values_of(self, name: str) -> str:
        return self._own("values", *self.clock(name), self.value_sql(name))

    def _time_of(self, name: str) -> str:
        return self._dimension(name, self._own("time", *self.clock(name)))

    def _dimension(self, name: str, dimension: str) -> str:
        model = self.models[self.clock(name)[0]]
        keys = sorted(model["entities"], key=lambda entity: (entity["type"] != "primary", entity["type"] == "foreign"))
        return f"{model['primary_entity'] or keys[0]['name']}__{dimension}"

    def _unaggregated(
        self, name: str, aggregated: str, filters: tuple[str, ...], entity: str, time: str, dimensions: tuple[str, ...]
    ) -> str:
        request = MetricFlowQueryRequest.create(
            metric_names=[name],
            group_by_names=[entity, time, *dimensions],
            where_constraints=filters,
            sql_optimization_level=SqlOptimizationLevel.O4,  # The next level moves steps into a WITH at the top.
        )
        try:
            plan = self._engine.explain(request).convert_to_execution_plan_result.convert_to_sql_plan_result.sql_plan
        except Exception as error:
            raise UnsupportedError(f"MetricFlow can't compile it per entity: {_summary(error)}") from None
        steps = list(_aggregations(plan.render_node, aggregated))
        # A conversion's sides are joined by an outer aggregation. A filter on a metric may hold an inner one.
        select, value = steps[0] if aggregated == name else steps[-1]
        grouped = {column.column_alias: column.expr for column in select.select_columns}
        columns = {ID: grouped[entity], TIME: grouped[time], VALUE: value}
        for dimension in dimensions:
            if dimension not in grouped:
                raise UnsupportedError(f"{dimension} is a time; add its grain, as in {dimension}__day")
            columns[dimension] = grouped[dimension]
        wanted = tuple(SqlSelectColumn(expr, alias) for alias, expr in columns.items())
        events = dataclasses.replace(select, select_columns=wanted, group_bys=())
        return _stable(self._renderer.render_sql_plan(SqlPlan(events)).sql)

    def _extend(self, manifest: Any) -> None:
        """Adds what we query: a plain sum of each expression, our own conversions, and times that aren't truncated."""
        models = {model.name: model for model in manifest.semantic_models}
        metrics = {metric.name: metric for metric in manifest.metrics}
        added: dict[str, Any] = {}

        def add_metric(name: str, like: str, sql: str | None) -> Any:
            added[name] = metrics[like].copy(deep=True, update={"name": name})
            params = added[name].type_params
            # These fill in days that have no events, which would hide the aggregation behind a join.
            params.join_to_timespine, params.fill_nulls_with = False, None
            params.expr = sql
            return added[name]

        def add_dimension(name: str, beside: str, sql: str) -> None:
            dimension = PydanticDimension.parse_obj({"name": name, "type": "categorical", "expr": sql})
            model = models[self.clock(beside)[0]]
            model.dimensions = [*model.dimensions, dimension]

        for name in (name for name, metric in self.metrics.items() if metric["type"] == "simple"):
            if self._own("values", *self.clock(name), "1") not in added:
                add_dimension(self._own("time", *self.clock(name)), name, self._time_sql(name)[0])
            for sql in ("1", self.value_sql(name)):
                total = add_metric(self._own("values", *self.clock(name), sql), name, sql)
                aggregation = total.type_params.metric_aggregation_params
                total.filter = aggregation.non_additive_dimension = aggregation.agg_params = None
                aggregation.agg = AggregationType.SUM
        for name in (name for name, metric in self.metrics.items() if metric["type"] == "conversion"):
            conversion = add_metric(self._own("metric", name), name, None).type_params.conversion_type_params
            base, event = conversion.base_metric.name, conversion.conversion_metric.name
            value = f"CASE WHEN {self._time_sql(event)[0]} < :end THEN {self.value_sql(event)} END"
            conversion.base_metric.name = add_metric(self._own("base", base), base, self.value_sql(base)).name
            conversion.conversion_metric.name = add_metric(self._own("converted", name), event, value).name
            # MetricFlow picks any one of a day's base events. Give them all the last time, and the pick doesn't matter.
            time, truncated = self._time_sql(base)
            key = self.entity_sql(base, conversion.entity)
            add_dimension(self._own("last", name), base, f"MAX({time}) OVER (PARTITION BY {key}, {truncated})")
        # Each simple metric slows every query on its model, and only a filter can still need the manifest's own.
        manifest.metrics = [
            *(manifest.metrics if _METRIC_IN_FILTER.search(json.dumps(self.metrics)) else ()),
            *added.values(),
        ]

    def _time_sql(self, name: str) -> tuple[str, str]:
        """A simple metric's time, in full and at the grain that dbt declares."""
        model, wanted = self.clock(name)
        (dimension,) = (one for one in self.models[model]["dimensions"] if one["name"] == wanted)
        time, grain = dimension["expr"] or wanted, dimension["type_params"]["time_granularity"]
        return time, exp.TimestampTrunc(this=exp.var(time), unit=exp.var(grain.upper())).sql(self._dialect)


def filters_of(element: dict[str, Any]) -> tuple[str, ...]:
    """Those of a metric, or of one metric's use in another."""
    return tuple(one["where_sql_template"] for one in (element["filter"] or {}).get("where_filters", ()))


def _aggregations(node: Any, name: str) -> Iterator[tuple[Any, Any]]:
    """Each step that aggregates the metric, from the outside in, with what it aggregates."""
    for column in getattr(node, "select_columns", ()):
        if column.column_alias.removeprefix("__") == name and isinstance(column.expr, SqlAggregateFunctionExpression):
            yield node, column.expr.sql_function_args[0]
    for parent in node.parent_nodes:
        yield from _aggregations(parent, name)


def _stable(sql: str) -> str:
    """Without MetricFlow's comments, and with names numbered afresh, so that edits elsewhere redefine nothing."""
    code = "\n".join(line for line in sql.splitlines() if not line.lstrip().startswith("--"))
    numbers: dict[str, int] = {}
    return _NUMBERED_NAME.sub(lambda name: f"{name[1]}_{numbers.setdefault(name[0], len(numbers) + 1)}", code)


def _summary(error: Exception) -> str:
    """The first paragraph that says something, of a message that may run to pages."""
    text = str(error).partition("Message:")[2] or str(error) or type(error).__name__
    return " ".join(text.strip().split("\n\n")[0].split())[:300]
