SELECT metric, as_of, list(split)
FROM loads
WHERE segment = '' AND judged AND as_of IN (SELECT unnest(getvariable('dates')))
GROUP BY ALL;
