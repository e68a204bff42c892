models:
  - name: days
    time_spine: {standard_granularity_column: date_day}
    columns:
      - {name: date_day, granularity: day}

semantic_models:
  - name: customers
    model: ref('customers')
    entities:
      - {name: customer, type: primary, expr: customer_id}
    dimensions:
      - {name: region, type: categorical}

  - name: visits
    model: ref('visits')
    defaults: {agg_time_dimension: visited_at}
    entities:
      - {name: visit, type: primary, expr: visit_id}
      - {name: customer, type: foreign, expr: customer_id}
    dimensions:
      - {name: visited_at, type: time, type_params: {time_granularity: day}}
      - {name: device, type: categorical}
    measures:
      - {name: visits, agg: count, expr: visit_id, create_metric: true}
      - {name: visitors, agg: count_distinct, expr: customer_id}
      - {name: load_p95, agg: percentile, expr: load_ms, agg_params: {percentile: 0.95}, create_metric: true}

  - name: orders
    model: ref('orders')
    defaults: {agg_time_dimension: ordered_at}
    entities:
      - {name: order, type: primary, expr: order_id}
      - {name: customer, type: foreign, expr: customer_id}
    dimensions:
      - {name: ordered_at, type: time, type_params: {time_granularity: day}}
      - {name: is_returned, type: categorical}
      - {name: device, type: categorical}
    measures:
      - {name: amount, agg: sum}
      - {name: orders, agg: sum, expr: "1", create_metric: true}
      - {name: discounts, agg: sum, expr: discount, create_metric: true}
      - {name: buyers, agg: count_distinct, expr: customer_id}
      - {name: titles, agg: count_distinct, expr: title, create_metric: true}
      - {name: mean_discount, agg: average, expr: discount, create_metric: true}
      - {name: median_order, agg: median, expr: amount, create_metric: true}
      - {name: largest_order, agg: max, expr: amount, create_metric: true}
