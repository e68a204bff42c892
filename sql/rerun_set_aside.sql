CREATE OR REPLACE TEMP TABLE earlier AS
SELECT summaries.*, standing
FROM loads SEMI JOIN incoming USING (metric, split, as_of) JOIN summaries USING (result_id);

DELETE FROM summaries WHERE result_id IN (SELECT result_id FROM earlier);
