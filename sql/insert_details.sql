INSERT INTO details SELECT result_id, fields FROM kept;

-- NaN counts as above every number in SQL, so an undefined value is kept as NULL.
INSERT INTO simulations
SELECT result_id, draw, nullif(p_value, 'nan'::FLOAT), nullif(difference, 'nan'::FLOAT)
FROM (
    SELECT
        result_id,
        generate_subscripts(p_values, 1) AS draw,
        unnest(p_values) AS p_value,
        unnest(differences) AS difference
    FROM kept
);
