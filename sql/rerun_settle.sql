-- A rerun never leaves a date worse off: if it is an error or suspect, and the earlier result was not, that one is put
-- back, with its segments. Gives the IDs of the earlier results that stay replaced.
CREATE OR REPLACE TEMP TABLE rerun AS
SELECT result_id, metric, segment, split, as_of, standing, shortfall FROM loads SEMI JOIN incoming USING (result_id);

CREATE OR REPLACE TEMP TABLE worse AS
SELECT metric, segment, split, as_of
FROM rerun JOIN earlier USING (metric, segment, split, as_of)
WHERE rerun.standing < earlier.standing;

DELETE FROM summaries USING worse
WHERE (summaries.metric, summaries.split, summaries.as_of) = (worse.metric, worse.split, worse.as_of)
    AND worse.segment IN ('', summaries.segment);

INSERT INTO summaries
SELECT earlier.* EXCLUDE (standing)
FROM earlier SEMI JOIN worse
    ON (earlier.metric, earlier.split, earlier.as_of) = (worse.metric, worse.split, worse.as_of)
    AND worse.segment IN ('', earlier.segment);

DELETE FROM failed_reruns WHERE (metric, split, as_of) IN (SELECT metric, split, as_of FROM incoming);
INSERT INTO failed_reruns BY NAME
SELECT rerun.* EXCLUDE (result_id, standing), fields
FROM rerun JOIN incoming USING (result_id) ANTI JOIN summaries USING (result_id);

SELECT result_id FROM earlier ANTI JOIN summaries USING (result_id);
