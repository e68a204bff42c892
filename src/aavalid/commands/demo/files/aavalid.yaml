# A generated shop. Paths are relative to this file.
warehouse: duckdb:///warehouse.duckdb

sources:
  customers:
    sql: sql/customers.sql
    id: customer_id
    window_days: 7
  orders:
    sql: sql/orders.sql
    id: customer_id
    window_days: 7
    grain: event
    event_time: day

exposures:
  query: select experiment, customer_id, arm, day as entry_time, platform from exposures where day < :end
  id: customer_id
  segments: [platform]

experiments:
  express_delivery:
    metrics: [slow_deliveries, items, large_orders]
    owner: logistics
    description: Orders leave the depot on the same day.
  new_search:
    metrics: [items, large_orders]
    owner: discovery
    description: Search results are ranked by a new model.

metrics:
  revenue:
    source: customers
    column: revenue
    owner: checkout
    tags: [money, goal]
    description: What each visiting customer spent, in dollars.
  conversion:
    source: customers
    column: ordered
    segments: [platform]
    owner: checkout
    tags: [goal]
    description: Whether a visiting customer placed an order.
  items_per_order:
    source: customers
    numerator: items
    denominator: orders
    splits: [50/50, 90/10]
    owner: checkout
    description: Items sold over orders placed.
  minutes_on_site:
    source: customers
    column: minutes
    splits: [50/50, 90/10]
    owner: discovery
    tags: [engagement]
    description: Time in the shop. It is skewed, but not too much for this many customers.
  page_views:
    source: customers
    column: page_views
    owner: discovery
    tags: [engagement]
    description: Pages opened by each customer.
  searches:
    source: customers
    column: searches
    owner: discovery
    tags: [engagement]
    description: Searches made by each customer.
  gift_card_sales:
    source: customers
    column: gift_card_sales
    splits: [50/50, 90/10]
    owner: payments
    tags: [money]
    description: What each customer spent on gift cards. A few buy dozens at once.
  chargebacks:
    source: customers
    column: charged_back
    owner: payments
    tags: [money, guardrail]
    description: Whether a customer disputed a payment with their bank.
    acknowledged:
      reason: Too rare to test, so it is only watched on a dashboard.
      until: $quiet_until
  delivery_hours:
    source: orders
    column: delivery_hours
    per: event
    test: naive
    owner: logistics
    tags: [guardrail]
    description: The mean order's delivery time, tested as if each order had been randomised.
  slow_deliveries:
    source: orders
    column: delivery_hours
    per: event
    quantile: 0.9
    owner: logistics
    tags: [guardrail]
    description: The hours within which nine orders in ten arrive, with customers randomised.
  warranty_sales:
    source: orders
    column: warranty_amount
    aggregate: sum
    platform: growthbook
    owner: payments
    tags: [money]
    description: Valid as a difference, and broken as the relative lift that GrowthBook shows.
  orders:
    source: orders
    aggregate: count
    looks: daily
    owner: checkout
    tags: [goal]
    description: Orders per buyer, for a team that looks every morning and stops at the first significant result.
  items:
    source: orders
    column: items
    aggregate: sum
    platform: eppo
    looks: daily
    owner: checkout
    description: Items per buyer, also watched daily, but under Eppo's sequential test.
  large_orders:
    source: orders
    aggregate: count
    filter: items >= 4
    inference: group_sequential
    looks: daily
    owner: checkout
    description: Orders of four items or more, watched daily under group sequential bounds.
