-- Copies the draws that stay, and gives the number of the others.
INSERT INTO pruned.simulations
SELECT * FROM history.simulations
WHERE result_id IN (SELECT result_id FROM history.summaries WHERE as_of >= getvariable('before'));

SELECT (SELECT count(*) FROM history.simulations) - (SELECT count(*) FROM pruned.simulations);
