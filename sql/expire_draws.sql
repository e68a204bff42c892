-- DuckDB reuses the blocks of deleted rows, so the file stops growing. The bound lets it skip the newer row groups.
CREATE OR REPLACE TEMP TABLE expired AS
SELECT result_id FROM summaries
WHERE as_of < getvariable('first_kept');

SET VARIABLE newest_expired = (SELECT max(result_id) FROM expired);

DELETE FROM simulations WHERE result_id <= getvariable('newest_expired') AND result_id IN (FROM expired);
