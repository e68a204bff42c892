SELECT name, finding, min(as_of)
FROM (SELECT name, as_of, unnest(findings) AS finding FROM experiment_checks WHERE as_of <= getvariable('last'))
GROUP BY ALL;
