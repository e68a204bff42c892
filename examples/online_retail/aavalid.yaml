# Revenue per customer of a UK online shop, December 2010 to December 2011. README.md says how to load the data.
warehouse: duckdb:///warehouse.duckdb

defaults:
  splits: [50/50]

sources:
  customers:
    sql: customers.sql
    id: customer_id
    window_days: 30

metrics:
  gross_revenue:
    source: customers
    column: gross_revenue
    description: What each customer ordered, before refunds.
  net_revenue:
    source: customers
    column: net_revenue
    description: What each customer ordered, less refunds.
