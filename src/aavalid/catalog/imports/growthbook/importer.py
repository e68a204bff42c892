"""Metrics from GrowthBook's fact tables. Those of one table share a source, and so one query."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sqlglot import exp

from aavalid.catalog.imports.compiled import (
    END,
    NEEDS_POPULATION,
    Compiled,
    DefinitionError,
    EventRows,
    MetricContext,
    UnsupportedError,
    before,
    in_window,
    stacked,
)
from aavalid.catalog.imports.growthbook.columns import TableColumns
from aavalid.catalog.imports.growthbook.definitions import Definitions, parsed
from aavalid.catalog.imports.growthbook.legacy import as_fact_metric
from aavalid.catalog.imports.growthbook.models import ColumnRef, FactMetric, FactTable
from aavalid.catalog.imports.growthbook.settings import OF_EITHER, OF_METRIC, OF_ORGANISATION, rule_keys, settings_keys
from aavalid.catalog.imports.growthbook.templates import rendered_sql
from aavalid.errors import DataError, SettingsError
from aavalid.model.fields import as_list
from aavalid.model.suggestions import suggestion
from aavalid.sources.query.conditions import parse_condition, refuse_unknown_functions
from aavalid.stats.rules import RULES

_DAY_COLUMN = "aavalid_day"
_OWN_COLUMNS = ("aavalid_value", "aavalid_denominator")
_AGGREGATES = {"sum": "sum", "max": "max", "count distinct": "count_distinct"}
_UNSUPPORTED_TYPES = {
    "dailyParticipation": "it divides each ID's active days by its days in the experiment, which aavalid can't compute",
    "funnel": "it is a funnel, and aavalid can't put events in order",
}


@dataclass(frozen=True)
class _Side:
    """The metric's value, or one side of its ratio."""

    table_id: str
    table: FactTable
    rows: str
    """The table's SQL, with the randomised ID among its columns."""
    aggregate: str
    column: str | None
    conditions: list[str]


class GrowthBookImporter:
    def __init__(self, definitions: Definitions, dialect: str) -> None:
        if dialect == "sqlite":
            raise SettingsError("GrowthBook doesn't run on SQLite, so its SQL is for another warehouse")
        if not definitions.metrics:
            raise SettingsError("it has no factMetrics, and no metrics of the older kind, for this data source")
        self.definitions, self.dialect = definitions, dialect
        self._ids = {name: metric_id for metric_id, name in definitions.metric_names.items()}
        self._tables: dict[str, FactTable] = {}
        knows_organisation = definitions.organisation is not None
        self.held_keys = OF_METRIC | OF_EITHER | (OF_ORGANISATION if knows_organisation else frozenset())
        self.held_defaults = self.held_keys if knows_organisation else OF_METRIC

    @property
    def names(self) -> list[str]:
        return list(self._ids)

    @property
    def units(self) -> list[str]:
        found = self.definitions
        lists: list[Any] = [as_list(table.get("userIdTypes")) for table in found.tables.values()]
        queries = [found.metrics[key].get("sql") for key in found.metrics if key in found.legacy_ids]
        lists += [as_list(query.get("identifierTypes")) for query in queries if isinstance(query, dict)]
        lists += (
            [join.identifier_types for join in found.data_source.identifier_join_queries] if found.data_source else []
        )
        return list(dict.fromkeys(str(unit) for units in lists for unit in units))

    def metric(self, name: str) -> FactMetric:
        """Raises UnsupportedError."""
        metric_id = self._ids[name]
        keys = self.definitions.metrics[metric_id]
        if metric_id in self.definitions.legacy_ids:
            metric, self._tables[metric_id] = as_fact_metric(metric_id, keys)
            return metric
        if reason := _UNSUPPORTED_TYPES.get(str(keys.get("metricType"))):
            raise UnsupportedError(reason)
        return parsed(FactMetric, keys, "its definition")

    def compile(self, name: str, context: MetricContext) -> Compiled:
        try:
            return self._compile(name, context)
        except DefinitionError as error:
            if self.definitions.is_handwritten:
                raise
            # Anyone can save a half-made metric in GrowthBook, and that must not stop the others' night.
            raise UnsupportedError(str(error)) from None

    def _compile(self, name: str, context: MetricContext) -> Compiled:
        metric = self.metric(name)
        if metric.archived:
            raise UnsupportedError("it is archived")
        if metric.metric_type == "ratio" and metric.denominator is None:
            raise DefinitionError("it is a ratio with no denominator")
        refs = [metric.numerator, metric.denominator] if metric.metric_type == "ratio" else [metric.numerator]
        sides = [self._side(metric, ref, context.unit) for ref in refs if ref]
        keys = settings_keys(metric, self.definitions.organisation, context)
        if any(ref and ref.threshold_column for ref in refs):
            if metric.metric_type not in ("proportion", "retention"):
                raise UnsupportedError(
                    "it has a threshold on each ID's total, which aavalid takes only in a proportion"
                )
            keys["threshold"] = metric.numerator.aggregate_filter
        is_any_row = len(sides) == 1 and sides[0].aggregate == "any" and not sides[0].conditions and "delay" not in keys
        if is_any_row and not context.has_population:
            raise UnsupportedError(NEEDS_POPULATION)
        labels = {
            "description": ". ".join(filter(None, (metric.name, metric.description))),
            "owner": metric.owner_email or metric.owner or sides[0].table.owner_email or sides[0].table.owner,
            "tags": list(metric.tags),
        }
        keys |= {key: value for key, value in labels.items() if value}
        source_name = "growthbook." + self.definitions.table_names.get(sides[0].table_id, f"legacy.{name}")
        if all(side.table_id == sides[0].table_id and self._fits_metric_keys(side) for side in sides):
            source = self._table_source(sides[0], context.unit, {})
            measures = [{"column": s.column, "aggregate": s.aggregate, "filter": _all_of(s.conditions)} for s in sides]
        else:
            source_name += f".{name}"
            named = dict(zip(_OWN_COLUMNS, sides, strict=False))
            source = self._own_source(named, context)
            measures = [{"column": n, "aggregate": s.aggregate, "filter": f"{n} IS NOT NULL"} for n, s in named.items()]
        keys = _measure_keys(measures, metric.is_event_quantile) | keys
        platform_id = None if self.definitions.is_handwritten else self._ids[name]
        organisation = self.definitions.organisation
        by_inference = {rule: rule_keys(organisation, rule) for rule in RULES} if organisation else {}
        return Compiled(source_name, source, keys, platform_id, by_inference)

    def _table(self, table_id: str) -> FactTable:
        tables = self.definitions.tables
        if table_id not in self._tables:
            if table_id not in tables:
                raise DefinitionError(f"there is no fact table {table_id}; {suggestion(table_id, tables)}")
            self._tables[table_id] = parsed(FactTable, tables[table_id], f"its fact table {table_id}")
        return self._tables[table_id]

    def _side(self, metric: FactMetric, ref: ColumnRef, unit: str) -> _Side:
        table = self._table(ref.fact_table_id)
        columns, rows = TableColumns(table, self.dialect), self._rows(table, unit)
        aggregate, column = _aggregation(metric, ref)
        conditions = list(self._conditions(ref, columns))
        if column and (aggregate == "max" or metric.is_event_quantile):  # There, a NULL is no event, and not a zero.
            test = "<> 0" if metric.quantile_settings and metric.quantile_settings.ignore_zeros else "IS NOT NULL"
            conditions.append(f"{columns.column(column, is_number=True).sql(self.dialect)} {test}")
        if metric.window_settings.type == "lookback":
            first = before(exp.cast(END, "timestamp"), round(abs(metric.window_settings.minutes)), "minute")
            conditions.append((exp.cast(exp.column(table.timestamp_column), "timestamp") >= first).sql(self.dialect))
        return _Side(ref.fact_table_id, table, rows, aggregate, column, conditions)

    def _rows(self, table: FactTable, unit: str) -> str:
        """A table that lacks the ID gets it from a join of the data source. A row counts for each ID it joins to."""
        sql, source = rendered_sql(table.sql, self.dialect, table.event_name), self.definitions.data_source
        if unit in table.user_id_types:
            return sql
        for other in table.user_id_types:
            for join in source.identifier_join_queries if source else ():
                if join.sql and {unit, other} <= set(join.identifier_types):
                    stored = [one.column for one in table.columns if not (one.is_virtual or one.deleted)]
                    own = ", ".join(f"t.{name}" for name in stored if name != unit) if unit in stored else "t.*"
                    pairs = f"SELECT DISTINCT {unit}, {other} FROM (\n{rendered_sql(join.sql, self.dialect)}\n) AS j"
                    return f"SELECT i.{unit}, {own} FROM (\n{sql}\n) AS t\nJOIN ({pairs}) AS i ON i.{other} = t.{other}"
        raise UnsupportedError(f"its table {table.name} has no identifier {unit}, and no join leads to one")

    def _conditions(self, ref: ColumnRef, columns: TableColumns) -> Iterator[str]:
        for row_filter in ref.all_filters:
            first = "".join(row_filter.values[:1])
            if row_filter.operator == "saved_filter":
                yield columns.expanded(self.definitions.saved_filter(ref.fact_table_id, first))
            elif row_filter.operator != "sql_expr":
                yield columns.condition(row_filter)
            elif first:
                yield columns.expanded(first)

    def _fits_metric_keys(self, side: _Side) -> bool:
        """The key `column` takes only a name, and `filter` takes no subquery and no unusual function."""
        try:
            for sql in side.conditions:
                refuse_unknown_functions(parse_condition(sql, self.dialect))
        except DataError:
            return False
        return TableColumns(side.table, self.dialect).is_plain(side.column or "")

    def _table_source(self, side: _Side, unit: str, added: dict[str, str]) -> dict[str, Any]:
        table = side.table
        columns = ["f.*", *(f"{sql} AS {name}" for name, sql in ({_DAY_COLUMN: self._day(table)} | added).items())]
        query = in_window(columns, side.rows, f"f.{unit}", f"f.{table.timestamp_column}")
        return {"query": query, "id": unit, "event_time": table.timestamp_column}

    def _own_source(self, sides: dict[str, _Side], context: MetricContext) -> dict[str, Any]:
        """The query computes each side's column, which is NULL in the rows that don't count."""
        values, (first, *others) = {name: self._value(side) for name, side in sides.items()}, sides.values()
        if all(side.table_id == first.table_id for side in others):
            return self._table_source(first, context.unit, values)
        attributes = {} if context.has_population else {name: f"f.{name}" for name in context.attributes}
        parts = [
            EventRows(
                side.rows,
                f"f.{context.unit}",
                f"f.{side.table.timestamp_column}",
                {name: values[name]} | attributes,
            )
            for name, side in sides.items()
        ]
        texts = [name for name, side in sides.items() if side.aggregate == "count_distinct"]
        return stacked(parts, context.unit, self.dialect, texts)

    def _value(self, side: _Side) -> str:
        if side.column in (None, _DAY_COLUMN):
            value = self._day(side.table) if side.column else "1"
        else:
            columns = TableColumns(side.table, self.dialect)
            value = columns.column(str(side.column), side.aggregate != "count_distinct").sql(self.dialect)
        return f"CASE WHEN {_all_of(side.conditions)} THEN {value} END" if side.conditions else value

    def _day(self, table: FactTable) -> str:
        return exp.cast(exp.column(table.timestamp_column, "f"), "date").sql(self.dialect)


def _aggregation(metric: FactMetric, ref: ColumnRef) -> tuple[str, str | None]:
    special = {
        "$$distinctUsers": ("any", None),
        "$$count": ("count", None),
        "$$distinctDates": ("count_distinct", _DAY_COLUMN),
    }
    if ref.threshold_column:
        return special.get(ref.threshold_column, ("sum", ref.threshold_column))
    if metric.metric_type in ("proportion", "retention"):
        return "any", None
    if ref.column in special and not metric.is_event_quantile:
        return special[ref.column]
    if not ref.column or ref.column.startswith("$$"):
        raise DefinitionError(
            f"a {metric.metric_type} metric needs a column of values, and it has {ref.column or 'none'}"
        )
    if ref.aggregation not in _AGGREGATES:
        raise UnsupportedError(f"its column holds sketches ({ref.aggregation}), and not the values themselves")
    return "sum" if metric.is_event_quantile else _AGGREGATES[ref.aggregation], ref.column


def _all_of(conditions: list[str]) -> str | None:
    if len(conditions) < 2:
        return "".join(conditions) or None
    return " AND ".join(f"({sql})" for sql in conditions)


def _measure_keys(measures: list[dict[str, Any]], per_event: bool) -> dict[str, Any]:
    written = [{key: value for key, value in measure.items() if value} for measure in measures]
    if per_event:
        return written[0] | {"aggregate": None}
    keys = dict(zip(("numerator", "denominator"), written, strict=True)) if len(written) == 2 else written[0]
    if any(measure["aggregate"] == "max" for measure in measures):
        keys["no_events"] = "zero"
    return {"nulls": "zero", **keys}
