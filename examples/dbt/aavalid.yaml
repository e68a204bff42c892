warehouse: duckdb:///bookshop.duckdb
dbt:
  manifest: target/semantic_manifest.json
  entity: customer
  window_days: 28
