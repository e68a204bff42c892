-- In the order in which they were made, so that a user's foreign keys are met.
SELECT schema_name, table_name
FROM duckdb_tables()
WHERE database_name = getvariable('database')
ORDER BY table_oid;
