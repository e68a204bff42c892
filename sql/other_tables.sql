-- Every table but the draws, with any that a user has added.
SELECT schema_name, table_name
FROM duckdb_tables()
WHERE database_name = 'history' AND (schema_name, table_name) <> ('main', 'simulations')
ORDER BY table_oid;
