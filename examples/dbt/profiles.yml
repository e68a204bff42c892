bookshop:
  target: local
  outputs:
    local: {type: duckdb, path: bookshop.duckdb}
