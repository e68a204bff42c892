-- Each experiment's newest check up to a date, and the newest that was no error.
SELECT name, arg_max(result_id, as_of), arg_max(result_id, as_of) FILTER (standing > 0)
FROM experiment_checks
WHERE as_of <= getvariable('last')
GROUP BY name
ORDER BY name;
