-- DuckDB doesn't shrink a file when rows are deleted, so what stays is copied to a new one.
COPY FROM DATABASE history TO pruned (SCHEMA);

INSERT INTO pruned.simulations
SELECT * FROM history.simulations
WHERE result_id IN (SELECT result_id FROM history.summaries WHERE as_of >= getvariable('before'));
