INSERT INTO details SELECT result_id, fields FROM kept;

-- NaN counts as above every number in SQL, so an undefined value is kept as NULL.
INSERT INTO simulations
SELECT
    result_id,
    generate_subscripts(p_values, 1),
    nullif(unnest(p_values), 'nan'::FLOAT),
    nullif(unnest(differences), 'nan'::FLOAT)
FROM kept;
