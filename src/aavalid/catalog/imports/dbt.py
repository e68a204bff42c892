"""Metrics from dbt's semantic manifest. Each gets a source of its own, so an edit redefines only the metric edited."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any

from sqlglot import exp

from aavalid.catalog.imports.compiled import (
    END,
    NEEDS_POPULATION,
    Compiled,
    EventRows,
    MetricContext,
    UnsupportedError,
    before,
    stacked,
)
from aavalid.catalog.imports.formula import Input, Quotient, evaluate
from aavalid.catalog.imports.metricflow_api import ID, TIME, VALUE, SemanticLayer, filters_of
from aavalid.model.durations import DAY_SECONDS

_CALENDAR_GRAINS = ("day", "week", "month", "quarter", "year")
_OF_EVENTS = ("average", "percentile")


class DbtImporter:
    held_keys = held_defaults = frozenset[str]()  # dbt defines metrics, and analyses no experiment.

    def __init__(self, path: Path, dialect: str) -> None:
        self._layer, self._dialect = SemanticLayer(path, dialect), dialect
        self._entity_path = cache(self._find_entity_path)

    @property
    def names(self) -> list[str]:
        return [name for name, metric in self._layer.metrics.items() if not metric["type_params"]["is_private"]]

    @property
    def units(self) -> list[str]:
        return list(dict.fromkeys(one["name"] for model in self._layer.models.values() for one in model["entities"]))

    def compile(self, name: str, context: MetricContext) -> Compiled:
        sides, unit = self._quotient(name, ()).sides(), context.unit
        columns = ["numerator", "denominator"] if len(sides) == 2 else ["metric_value"]
        inputs = [term for side in sides for term in side]
        aggregations = [self._side_aggregation(side, is_ratio=len(sides) == 2) for side in sides]
        if not context.has_population and len(inputs) == 1 and self._counts_every_id(inputs[0], unit):
            raise UnsupportedError(NEEDS_POPULATION)
        if any(term.recent for term in inputs):
            context.refuse_for_lookback()
        if any(term.conversion for term in inputs):
            context.refuse(("looks", "window", "delay", "pre_period_days"), "dbt dates a conversion by its base event")

        dimensions = tuple(attribute for attribute in context.attributes if "__" in attribute)
        parts, notes = [], []
        for column, side, aggregation in zip(columns, sides, aggregations, strict=True):
            for term, weight in side.items():
                if aggregation["agg"] == "count_distinct" and weight != 1:
                    notes.append(f"Shown without the factor of {_number(weight)} on its {column}, which no test sees.")
                    weight = Fraction(1)
                parts.append(self._events(term, unit, dimensions, {column: _value(term, weight)}))
        parts += self._other_rows(inputs, unit, dimensions)
        if context.has_population and len({self._layer.clock(self._home(term)) for term in inputs}) > 1:
            parts = [replace(part, compared_time=_days_at_their_end(self._dialect)) for part in parts]
        texts = [column for column, one in zip(columns, aggregations, strict=True) if one["agg"] == "count_distinct"]

        return Compiled(
            source_name=f"dbt.{name}",
            source=stacked(parts, unit, self._dialect, texts),
            keys=_keys(columns, aggregations) | self._labels(name, inputs[0], notes),
        )

    def _quotient(self, name: str, filters: tuple[str, ...]) -> Quotient:
        """The metric in terms of simple ones. `filters` come from the metrics that use it."""
        if name not in self._layer.metrics:
            raise UnsupportedError(f"it uses {name}, which the manifest lacks")
        metric = self._layer.metrics[name]
        params, with_own = metric["type_params"], filters + filters_of(metric)
        match metric["type"]:
            case "simple":
                return Quotient.of(Input(name, filters))
            case "ratio":
                return self._input(params["numerator"], with_own) / self._input(params["denominator"], with_own)
            case "derived":
                inputs = {
                    (one["alias"] or one["name"]).lower(): self._input(one, with_own) for one in params["metrics"]
                }
                return evaluate(params["expr"], inputs, self._dialect)
            case "cumulative":
                cumulative = params["cumulative_type_params"]
                recent, total = self._recent(cumulative), self._input(cumulative["metric"], with_own)
                if any(term and term.recent for term in (*total.numerator, *total.denominator)):
                    raise UnsupportedError("it accumulates another cumulative metric")
                sums = (total.numerator, total.denominator)
                return Quotient(
                    *({term and replace(term, recent=recent): w for term, w in one.items()} for one in sums)
                )
            case "conversion":
                conversion = params["conversion_type_params"]
                converted = Quotient.of(Input(conversion["conversion_metric"]["name"], filters, conversion=name))
                is_rate = conversion["calculation"] == "conversion_rate"
                return converted / self._input(conversion["base_metric"], with_own) if is_rate else converted
        raise UnsupportedError(f"it is a {metric['type']} metric, which aavalid doesn't know")

    def _input(self, used: dict[str, Any], filters: tuple[str, ...]) -> Quotient:
        if used["offset_window"] or used["offset_to_grain"]:
            raise UnsupportedError(f"it takes {used['name']} from an earlier period, which an experiment doesn't cover")
        return self._quotient(used["name"], filters + filters_of(used))

    def _recent(self, cumulative: dict[str, Any]) -> str | None:
        """A cumulative metric is taken on the experiment's last day."""
        window, grain = cumulative["window"], cumulative["grain_to_date"]
        if not (unit := window["granularity"] if window else grain):
            return None
        if unit not in _CALENDAR_GRAINS:
            raise UnsupportedError(f"it accumulates by {unit}; aavalid knows {', '.join(_CALENDAR_GRAINS)}")
        day, last_day = exp.cast(exp.var(TIME), "date"), before(exp.cast(END, "date"), 1, "day")
        if window:
            return (day > before(last_day, window["count"], unit)).sql(self._dialect)
        return (day >= exp.func("date_trunc", exp.Literal.string(unit), last_day)).sql(self._dialect)

    def _side_aggregation(self, side: dict[Input, Fraction], is_ratio: bool) -> dict[str, Any]:
        for term, weight in side.items():
            aggregation: dict[str, Any] = self._layer.metrics[term.metric]["type_params"]["metric_aggregation_params"]
            kind = aggregation["agg"]
            if aggregation["non_additive_dimension"]:
                raise UnsupportedError(f"{term.metric} is a balance on one date, and not a total of events")
            if kind not in ("sum", "count_distinct", *_OF_EVENTS):
                raise UnsupportedError(f"{term.metric} is the {kind} of all rows, which no test of two arms compares")
            if kind != "sum" and (len(side) > 1 or weight < 0):
                raise UnsupportedError(f"its formula adds or subtracts {term.metric}, a {kind}; only sums can be")
            if kind in _OF_EVENTS and is_ratio:
                raise UnsupportedError(f"it divides with {term.metric}, the {kind} of rows; use sums or counts")
        return aggregation

    def _counts_every_id(self, term: Input, unit: str) -> bool:
        metric = self._layer.metrics[term.metric]
        key = self._layer.entity_sql(term.metric, unit)
        is_distinct = metric["type_params"]["metric_aggregation_params"]["agg"] == "count_distinct"
        return (
            is_distinct and self._layer.value_sql(term.metric) == key and self._has_all_rows(term) and not term.recent
        )

    def _has_all_rows(self, term: Input) -> bool:
        return not (term.filters or term.conversion or self._layer.metrics[term.metric]["filter"])

    def _home(self, term: Input) -> str:
        """The simple metric whose model has the input's IDs and times."""
        if term.conversion is None:
            return term.metric
        return str(self._layer.metrics[term.conversion]["type_params"]["conversion_type_params"]["base_metric"]["name"])

    def _events(self, term: Input, unit: str, dimensions: tuple[str, ...], values: dict[str, str]) -> EventRows:
        read = self._layer.conversions if term.conversion else self._layer.rows
        rows = read(term.conversion or term.metric, term.filters, self._entity_path(self._home(term), unit), dimensions)
        return EventRows(rows, ID, TIME, values | {name: name for name in dimensions})

    def _other_rows(self, inputs: list[Input], unit: str, dimensions: tuple[str, ...]) -> Iterator[EventRows]:
        """Rows with no value, so that an ID stays when a filter leaves it no event."""
        covered = {self._layer.clock(term.metric) for term in inputs if self._has_all_rows(term)}
        for home in map(self._home, inputs):
            if self._layer.clock(home) not in covered:
                covered.add(self._layer.clock(home))
                rows = self._layer.all_rows(home, self._entity_path(home, unit), dimensions)
                yield EventRows(rows, ID, TIME, {name: name for name in dimensions})

    def _find_entity_path(self, metric: str, unit: str) -> str:
        """The entity itself, or the one way to join to it, such as order__customer."""
        model = self._layer.clock(metric)[0]
        entities = [entity["name"] for entity in self._layer.models[model]["entities"]]
        if unit in entities:
            return unit
        paths = []
        for path in (f"{entity}__{unit}" for entity in entities):
            with suppress(UnsupportedError):
                self._layer.all_rows(metric, path, ())
                paths.append(path)
        if len(paths) == 1:
            return paths[0]
        if paths:
            raise UnsupportedError(
                f"its model {model} joins to {unit} as {' and as '.join(paths)}; give it that entity"
            )
        raise UnsupportedError(f"its model {model} has no entity {unit}, and joins to no model that has")

    def _labels(self, name: str, first: Input, notes: list[str]) -> dict[str, Any]:
        metric, model = self._layer.metrics[name], self._layer.models[self._layer.clock(first.metric)[0]]
        meta = {
            key: value for one in (model, metric) for key, value in ((one["config"] or {}).get("meta") or {}).items()
        }
        owner = meta.get("owner")
        if isinstance(owner, dict):
            owner = owner.get("name") or owner.get("email")
        labels = {
            "description": " ".join(filter(None, [metric["description"] or metric["label"], *notes])),
            "owner": ", ".join(map(str, owner)) if isinstance(owner, list) else owner,
            "tags": meta.get("tags"),
        }
        return {key: value for key, value in labels.items() if value}


def _value(term: Input, weight: Fraction) -> str:
    value = VALUE if weight == 1 else f"{_number(weight)} * {VALUE}"
    return f"CASE WHEN {term.recent} THEN {value} END" if term.recent else value


def _days_at_their_end(dialect: str) -> str:
    """In a union with timestamps, a model's dates would become midnights, and so fall before entries on their day."""
    time = exp.cast(exp.var(TIME), "timestamptz")
    midnight = exp.cast(exp.cast(exp.var(TIME), "date"), "timestamptz")
    full, day, last_second = (one.sql(dialect) for one in (time, midnight, before(time, 1 - DAY_SECONDS, "second")))
    return f"CASE WHEN MAX(CASE WHEN {full} = {day} THEN 0 ELSE 1 END) OVER () = 0 THEN {last_second} ELSE {full} END"


def _number(weight: Fraction) -> str:
    return str(weight.numerator if weight.denominator == 1 else float(weight))


def _keys(columns: list[str], aggregations: list[dict[str, Any]]) -> dict[str, Any]:
    """SQL's aggregates skip NULLs, and so do these."""
    first = aggregations[0]
    if first["agg"] in _OF_EVENTS:
        keys = {"column": columns[0], "per": "event", "filter": f"{columns[0]} IS NOT NULL"}
        return keys | {"quantile": first["agg_params"]["percentile"]} if first["agg"] == "percentile" else keys
    sides = {
        column: {"column": column, "aggregate": one["agg"]} for column, one in zip(columns, aggregations, strict=True)
    }
    return {"nulls": "zero", **(sides if len(sides) == 2 else sides[columns[0]])}
