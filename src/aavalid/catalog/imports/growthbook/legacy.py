"""GrowthBook's older kind of metric, which has a query of its own, as a fact table with one metric."""

from typing import Any

from pydantic import Field

from aavalid.catalog.imports.compiled import UnsupportedError
from aavalid.catalog.imports.growthbook.definitions import parsed
from aavalid.catalog.imports.growthbook.models import FactMetric, FactTable, Labelled, Settings, StrictRecord
from aavalid.catalog.imports.growthbook.replies import Item
from aavalid.model.fields import Names

_COUNT = {"column": "$$count", "rowFilters": [{"column": "value", "operator": "not_null"}]}
# By the SQL that aggregates each ID's rows, in lower case and with no spaces. GrowthBook runs COUNT(*) as COUNT(value).
_AGGREGATIONS: dict[str, dict[str, Any]] = {
    "sum(value)": {"column": "value"},
    "sum(coalesce(value,0))": {"column": "value"},
    "max(value)": {"column": "value", "aggregation": "max"},
    "count(distinctvalue)": {"column": "value", "aggregation": "count distinct"},
    "count(value)": _COUNT,
    "count(*)": _COUNT,
}


class _Query(StrictRecord):
    identifier_types: Names
    sql: str = Field(alias="conversionSQL")
    aggregation: str = Field("SUM(value)", alias="userAggregationSQL")
    denominator_metric_id: str | None = None


class _Behavior(Settings):
    ignored = ("goal", "cap", "capping", "capValue", "conversionWindowStart", "conversionWindowEnd")
    """Its direction, and the older spellings of its cap and its window."""


class _LegacyMetric(Labelled):
    type: str
    behavior: _Behavior
    sql: _Query


def as_fact_metric(metric_id: str, keys: Item) -> tuple[FactMetric, FactTable]:
    if keys.get("sqlBuilder") or not keys.get("sql"):
        raise UnsupportedError("it is not defined by SQL")
    metric = parsed(_LegacyMetric, keys, "its definition")
    query, is_binomial = metric.sql, metric.type == "binomial"
    if query.denominator_metric_id:
        raise UnsupportedError("it counts from another metric's conversion, and aavalid can't put events in order")
    measure = {} if is_binomial else _AGGREGATIONS.get("".join(query.aggregation.lower().split()))
    if measure is None:
        raise UnsupportedError(f"it aggregates by {' '.join(query.aggregation.split())}, which aavalid can't compute")
    labels = metric.model_dump(by_alias=True, include=set(Labelled.model_fields))
    own = {"metricType": "proportion" if is_binomial else "mean", "numerator": {"factTableId": metric_id, **measure}}
    return (
        FactMetric.model_validate(labels | own | metric.behavior.model_dump(by_alias=True)),
        FactTable.model_validate(labels | {"sql": query.sql, "userIdTypes": query.identifier_types}),
    )
