-- A rerun never leaves a date worse off: an error or a suspect result gives way to the better one that it met.
-- A whole metric that gives way takes its segments with it.
CREATE OR REPLACE TEMP TABLE worse AS
SELECT metric, segment, split, as_of
FROM changes JOIN earlier USING (metric, segment, split, as_of)
WHERE changes.standing < earlier.standing;

DELETE FROM summaries USING worse
WHERE (summaries.metric, summaries.split, summaries.as_of) = (worse.metric, worse.split, worse.as_of)
    AND worse.segment IN ('', summaries.segment);

INSERT INTO summaries
SELECT earlier.* EXCLUDE (standing)
FROM earlier SEMI JOIN worse
    ON (earlier.metric, earlier.split, earlier.as_of) = (worse.metric, worse.split, worse.as_of)
    AND worse.segment IN ('', earlier.segment);

DELETE FROM failed_reruns WHERE (metric, split, as_of) IN (SELECT metric, split, as_of FROM incoming);
INSERT INTO failed_reruns SELECT metric, segment, split, as_of, fields FROM incoming ANTI JOIN summaries USING (result_id);

SELECT result_id FROM earlier ANTI JOIN summaries USING (result_id);
