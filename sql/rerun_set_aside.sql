-- Takes out the stored results of the dates that are run again, so that rerun_settle.sql can compare the two.
CREATE OR REPLACE TEMP TABLE earlier AS
SELECT summaries.*, standing
FROM loads SEMI JOIN incoming USING (metric, split, as_of) JOIN summaries USING (result_id);

DELETE FROM summaries WHERE result_id IN (SELECT result_id FROM earlier);
