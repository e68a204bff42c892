-- In the order in which they were made, so that a user's foreign keys are met.
SELECT format('"{}"."{}"', replace(schema_name, '"', '""'), replace(table_name, '"', '""'))
FROM duckdb_tables()
WHERE database_name = getvariable('database')
    AND NOT list_has_any(getvariable('without')::VARCHAR[], [schema_name, schema_name || '.' || table_name])
ORDER BY table_oid;
