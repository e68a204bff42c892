"""A semantic manifest of the shop, in the form that dbt's newer YAML spec gives. examples/dbt has the older one."""


def _model(schema, name, entities, dimensions=(), time=True, table=None):
    clock = [{"name": "at", "type": "time", "expr": "happened", "type_params": {"time_granularity": "day"}}]
    return {
        "name": name,
        "node_relation": {"alias": name, "schema_name": schema, "relation_name": f"{schema}.{table or name}"},
        "defaults": {"agg_time_dimension": "at"} if time else None,
        "entities": [
            {"name": entity, "expr": expr, "type": "foreign" if place else "primary"}
            for place, (entity, expr) in enumerate(entities.items())
        ],
        "dimensions": [{"name": one, "type": "categorical"} for one in dimensions] + (clock if time else []),
    }


def where(template):
    return {"where_filters": [{"where_sql_template": template}]}


def simple(agg, expr, model="orders", filter=None, params=(), **aggregation):
    aggregation = {"semantic_model": model, "agg": agg, **aggregation}
    return {
        "type": "simple",
        "filter": filter,
        "type_params": {"expr": expr, "metric_aggregation_params": aggregation, **dict(params)},
    }


def derived(expr, *inputs, filter=None):
    metrics = [{"name": one} if isinstance(one, str) else one for one in inputs]
    return {"type": "derived", "filter": filter, "type_params": {"expr": expr, "metrics": metrics}}


def ratio(numerator, denominator, filter=None):
    sides = {"numerator": {"name": numerator}, "denominator": {"name": denominator}}
    return {"type": "ratio", "filter": filter, "type_params": sides}


def cumulative(metric, **params):
    return {"type": "cumulative", "type_params": {"cumulative_type_params": {"metric": {"name": metric}, **params}}}


def conversion(base, event, filter=None, **params):
    params |= {"base_metric": {"name": base}, "conversion_metric": {"name": event}, "entity": "customer"}
    params["window"] = {"count": 3, "granularity": "day"}
    return {"type": "conversion", "filter": filter, "type_params": {"conversion_type_params": params}}


GIFTS, IN_UK = where("{{ Dimension('purchase__is_gift') }}"), where("{{ Dimension('customer__region') }} = 'UK'")
SAME_DEVICE = [{"base_property": "device", "conversion_property": "device"}]
INPUTS = {
    "revenue": simple("sum", "amount"),
    "purchases": simple("count", "order_id"),
    "tips": simple("sum", "tip", params={"join_to_timespine": True, "fill_nulls_with": 0}),
    "buyers": simple("count_distinct", "user_id"),
    "visits": simple("sum", "1", "visits"),
    "visitors": simple("count_distinct", "user_id", "visits"),
    "mean_tip": simple("average", "tip"),
}


def manifest(metrics=(), schema="main"):
    spine = {"alias": "days", "schema_name": schema, "relation_name": f"{schema}.days"}
    return {
        "semantic_models": [
            _model(schema, "orders", {"purchase": "order_id", "customer": "user_id"}, ["is_gift", "device"]),
            _model(schema, "visits", {"visit": "visit_id", "customer": "user_id"}, ["device"]),
            _model(schema, "items", {"item": "item_id", "purchase": "order_id"}),
            _model(schema, "users", {"customer": "user_id"}, ["region"], time=False),
            _model(schema, "stock", {"shelf": "item_id"}, table="items"),
        ],
        "metrics": [{"name": name, **keys} for name, keys in (INPUTS | dict(metrics)).items()],
        "project_configuration": {
            "time_spines": [{"node_relation": spine, "primary_column": {"name": "date_day", "time_granularity": "day"}}]
        },
    }
