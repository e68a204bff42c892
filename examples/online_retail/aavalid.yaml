# The metrics of a UK online shop, December 2010 to December 2011. README.md says how to load the data.
warehouse: duckdb:///warehouse.duckdb

defaults:
  source: lines
  splits: [50/50]

sources:
  lines:
    sql: lines.sql
    id: customer_id
    grain: event
    event_time: invoiced_at  # a customer enters with their first invoice in the window
    window_days: 30

metrics:
  gross_revenue:
    column: amount
    aggregate: sum
    filter: amount > 0
    description: What each customer ordered, before refunds.
  net_revenue:
    column: amount
    aggregate: sum
    description: What each customer ordered, less refunds.
  capped_revenue: {column: amount, aggregate: sum, filter: amount > 0, cap: p99}
  adjusted_revenue: {column: amount, aggregate: sum, pre_period_days: 28}
  median_revenue: {column: amount, aggregate: sum, quantile: 0.5}
  first_72h_revenue: {column: amount, aggregate: sum, window: 72h}

  orders: {column: invoice, aggregate: count_distinct, filter: quantity > 0}
  distinct_products: {column: stock_code, aggregate: count_distinct, filter: quantity > 0}
  had_refund: {aggregate: any, filter: quantity < 0}
  reordered_in_72h: {aggregate: any, filter: quantity > 0, delay: 1h, window: 71h}
  second_week_retention: {aggregate: any, filter: quantity > 0, delay: 7d, window: 7d}

  order_value:
    filter: quantity > 0
    numerator: {column: amount, aggregate: sum}
    denominator: {column: invoice, aggregate: count_distinct}
  refund_rate:
    numerator: {aggregate: count, filter: quantity < 0}
    denominator: {aggregate: count}
  line_value: {column: amount, per: event, filter: quantity > 0}
  line_value_p95: {column: amount, per: event, filter: quantity > 0, quantile: 0.95}
