"""Metrics from GrowthBook's fact tables. Those of one table share a source, and so one query."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlglot import exp

from aavalid.catalog.faults import Model, validated
from aavalid.catalog.imports.compiled import (
    END,
    NEEDS_POPULATION,
    Compiled,
    Events,
    Request,
    UnsupportedError,
    before,
    in_window,
    stacked,
)
from aavalid.catalog.imports.growthbook_file import ColumnRef, FactMetric, FactTable, RowFilter, SavedFilter
from aavalid.catalog.imports.growthbook_settings import settings_keys
from aavalid.catalog.imports.growthbook_sql import column_of, row_condition, table_sql
from aavalid.catalog.yaml_file import YamlFile
from aavalid.errors import DataError, SettingsError
from aavalid.model.fields import as_list
from aavalid.model.suggestions import suggestion
from aavalid.sources.query.conditions import parse_condition, refuse_unknown_functions
from aavalid.sources.warehouse.sql_text import without_comments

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
    aggregate: str
    column: str | None
    conditions: list[str]


class GrowthBookImporter:
    def __init__(self, path: Path, dialect: str) -> None:
        if dialect == "sqlite":
            raise SettingsError("GrowthBook doesn't run on SQLite, so its SQL is for another warehouse")
        self._dialect, keys = dialect, _read(path)
        self._tables, self._metrics = _by_id(keys, "factTables"), _by_id(keys, "factMetrics")
        self._filters = _by_id(keys, "factTableFilters", within="factTableId")
        if not self._metrics:
            raise SettingsError("it has no factMetrics; give the body of a bulk import, or a metrics.yml")

    @property
    def names(self) -> list[str]:
        return list(self._metrics)

    @property
    def units(self) -> list[str]:
        lists: list[Any] = [as_list(table.get("userIdTypes")) for table in self._tables.values()]
        return list(dict.fromkeys(str(unit) for units in lists for unit in units))

    def compile(self, name: str, request: Request) -> Compiled:
        if reason := _UNSUPPORTED_TYPES.get(str(self._metrics[name].get("metricType"))):
            raise UnsupportedError(reason)
        metric = _parsed(FactMetric, self._metrics[name], "its definition")
        if metric.archived:
            raise UnsupportedError("it is archived")
        if metric.metric_type == "ratio" and metric.denominator is None:
            raise UnsupportedError("it is a ratio with no denominator")
        refs = [metric.numerator, metric.denominator] if metric.metric_type == "ratio" else [metric.numerator]
        sides = [self._side(metric, ref, request.unit) for ref in refs if ref]
        keys = settings_keys(metric, request)
        is_any_row = len(sides) == 1 and sides[0].aggregate == "any" and not sides[0].conditions and "delay" not in keys
        if is_any_row and not request.has_population:
            raise UnsupportedError(NEEDS_POPULATION)
        labels = {
            "description": ". ".join(filter(None, (metric.name, metric.description))),
            "owner": metric.owner or sides[0].table.owner,
            "tags": list(metric.tags),
        }
        keys |= {key: value for key, value in labels.items() if value}
        source_name = f"growthbook.{sides[0].table_id}"
        if all(side.table_id == sides[0].table_id and self._fits_metric_keys(side) for side in sides):
            source = self._table_source(sides[0].table, request.unit, {})
            measures = [{"column": s.column, "aggregate": s.aggregate, "filter": _all_of(s.conditions)} for s in sides]
        else:
            source_name += f".{name}"
            named = dict(zip(_OWN_COLUMNS, sides, strict=False))
            source = self._own_source(named, request)
            measures = [{"column": n, "aggregate": s.aggregate, "filter": f"{n} IS NOT NULL"} for n, s in named.items()]
        return Compiled(source_name, source, _measure_keys(measures, metric.is_event_quantile) | keys)

    def _side(self, metric: FactMetric, ref: ColumnRef, unit: str) -> _Side:
        if ref.fact_table_id not in self._tables:
            hint = suggestion(ref.fact_table_id, self._tables)
            raise UnsupportedError(f"the file has no fact table {ref.fact_table_id}; {hint}")
        table = _parsed(FactTable, self._tables[ref.fact_table_id], f"its fact table {ref.fact_table_id}")
        if unit not in table.user_id_types:
            raise UnsupportedError(f"its fact table {ref.fact_table_id} has no identifier {unit}")
        if ref.aggregate_filter:
            raise UnsupportedError("it filters IDs by their own totals (aggregateFilter), which aavalid can't compute")
        aggregate, column = _aggregation(metric, ref)
        conditions = list(self._conditions(ref))
        if column and (aggregate == "max" or metric.is_event_quantile):  # there, a NULL is no event, and not a zero
            test = "<> 0" if metric.quantile_settings and metric.quantile_settings.ignore_zeros else "IS NOT NULL"
            conditions.append(f"{column_of(column, is_number=True).sql(self._dialect)} {test}")
        if metric.window_settings.type == "lookback":
            first = before(exp.cast(END, "timestamp"), round(abs(metric.window_settings.minutes)), "minute")
            conditions.append((exp.cast(exp.column(table.timestamp_column), "timestamp") >= first).sql(self._dialect))
        return _Side(ref.fact_table_id, table, aggregate, column, conditions)

    def _conditions(self, ref: ColumnRef) -> Iterator[str]:
        row_filters = [
            *(RowFilter(operator="saved_filter", values=(name,)) for name in ref.filters),
            *(
                RowFilter(operator="in", column=name, values=values)
                for name, values in ref.inline_filters.items()
                if values
            ),
            *ref.row_filters,
        ]
        for row_filter in row_filters:
            first = "".join(row_filter.values[:1])
            if row_filter.operator == "saved_filter":
                if (saved := self._filters.get(f"{ref.fact_table_id}/{first}")) is None:
                    raise UnsupportedError(f"the file has no filter {first} of the fact table {ref.fact_table_id}")
                yield without_comments(_parsed(SavedFilter, saved, f"its filter {first}").value).strip()
            elif row_filter.operator == "sql_expr" and first:
                yield without_comments(first).strip()
            else:
                yield row_condition(row_filter, self._dialect)

    def _fits_metric_keys(self, side: _Side) -> bool:
        """`column` takes only a name, and `filter` only part of SQL."""
        try:
            for sql in side.conditions:
                refuse_unknown_functions(parse_condition(sql, self._dialect))
        except DataError:
            return False
        return "." not in (side.column or "")

    def _table_source(self, table: FactTable, unit: str, added: dict[str, str]) -> dict[str, Any]:
        columns = ["f.*", *(f"{sql} AS {name}" for name, sql in ({_DAY_COLUMN: self._day(table)} | added).items())]
        query = in_window(columns, table_sql(table, self._dialect), f"f.{unit}", f"f.{table.timestamp_column}")
        return {"query": query, "id": unit, "event_time": table.timestamp_column}

    def _own_source(self, sides: dict[str, _Side], request: Request) -> dict[str, Any]:
        """The query computes each side's column, which is NULL in the rows that don't count."""
        values, (first, *others) = {name: self._value(side) for name, side in sides.items()}, sides.values()
        if all(side.table_id == first.table_id for side in others):
            return self._table_source(first.table, request.unit, values)
        attributes = {} if request.has_population else {name: f"f.{name}" for name in request.attributes}
        parts = [
            Events(
                table_sql(side.table, self._dialect),
                f"f.{request.unit}",
                f"f.{side.table.timestamp_column}",
                {name: values[name]} | attributes,
            )
            for name, side in sides.items()
        ]
        texts = [name for name, side in sides.items() if side.aggregate == "count_distinct"]
        return stacked(parts, request.unit, self._dialect, texts)

    def _value(self, side: _Side) -> str:
        if side.column in (None, _DAY_COLUMN):
            value = self._day(side.table) if side.column else "1"
        else:
            value = column_of(str(side.column), side.aggregate != "count_distinct").sql(self._dialect)
        return f"CASE WHEN {_all_of(side.conditions)} THEN {value} END" if side.conditions else value

    def _day(self, table: FactTable) -> str:
        return exp.cast(exp.column(table.timestamp_column, "f"), "date").sql(self._dialect)


def _read(path: Path) -> dict[str, Any]:
    if path.suffix.lower() != ".json":
        file = YamlFile(path)
        file.read()
        if file.faults:
            raise SettingsError("; ".join(f"line {line}: {fault}" for line, fault in file.faults))
        return file.keys
    try:  # A YAML reader would split the escape of an emoji in two.
        keys = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise SettingsError(f"it can't be read as JSON: {error}") from None
    return keys if isinstance(keys, dict) else {}


def _by_id(keys: dict[str, Any], section: str, within: str | None = None) -> dict[str, dict[str, Any]]:
    entries, found = keys.get(section) or [], {}
    for position, entry in enumerate(entries if isinstance(entries, list) else [entries], 1):
        if not (isinstance(entry, dict) and isinstance(entry.get("id"), str) and isinstance(entry.get("data"), dict)):
            raise SettingsError(
                f"{section} should be a list of entries with `id` and `data`, and number {position} is not"
            )
        name = f"{entry.get(within)}/{entry['id']}" if within else entry["id"]
        if name in found:
            raise SettingsError(f"{section} has the id {name} twice; rename or remove one")
        found[name] = entry["data"]
    return found


def _parsed(model: type[Model], keys: dict[str, Any], what: str) -> Model:
    parsed, faults = validated(model, keys)
    if parsed is None or faults:
        raise UnsupportedError(f"aavalid can't read {what}: {'; '.join(map(str, faults))}")
    return parsed


def _aggregation(metric: FactMetric, ref: ColumnRef) -> tuple[str, str | None]:
    special = {
        "$$distinctUsers": ("any", None),
        "$$count": ("count", None),
        "$$distinctDates": ("count_distinct", _DAY_COLUMN),
    }
    if metric.metric_type in ("proportion", "retention"):
        return "any", None
    if ref.column in special and not metric.is_event_quantile:
        return special[ref.column]
    if not ref.column or ref.column.startswith("$$"):
        raise UnsupportedError(
            f"a {metric.metric_type} metric needs a column of values, and it has {ref.column or 'none'}"
        )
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
