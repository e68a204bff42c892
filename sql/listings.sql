-- The last entry of each metric up to a date.
SELECT metric, as_of, fields
FROM (
    SELECT metric, max(as_of) AS as_of, arg_max(definition_id, as_of) AS definition_id
    FROM listings
    WHERE as_of <= getvariable('last')
    GROUP BY metric
) JOIN definitions USING (definition_id)
ORDER BY metric;
