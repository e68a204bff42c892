warehouse: duckdb:///../warehouse.duckdb
growthbook:
  file: metrics.yml
  id: customer_id
  window_days: 30
