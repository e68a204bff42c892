INSERT INTO pruned.simulations
SELECT * FROM history.simulations
WHERE result_id IN (SELECT result_id FROM history.summaries WHERE as_of >= getvariable('before'));
