-- Of two checks of one date, the more complete stands, and then the later. Gives the IDs of the others.
CREATE OR REPLACE TEMP TABLE rivals AS
SELECT *, row_number() OVER (PARTITION BY name, as_of ORDER BY standing DESC, checked_at DESC, result_id) = 1 AS stands
FROM (
    FROM experiment_checks SEMI JOIN incoming USING (name, as_of)
    UNION ALL BY NAME
    SELECT * EXCLUDE (fields) FROM incoming
);

DELETE FROM experiment_checks WHERE result_id IN (SELECT result_id FROM rivals);
INSERT INTO experiment_checks BY NAME SELECT * EXCLUDE (stands) FROM rivals WHERE stands;

SELECT result_id FROM rivals WHERE NOT stands;
