-- Today's catalog says nothing of how it stood on an earlier night. So a night takes it only as the newest, and keeps
-- the first that it took, unless it is run again on its own day.
CREATE OR REPLACE TEMP TABLE newest AS
SELECT as_of FROM (SELECT unnest(getvariable('dates')) AS as_of)
WHERE as_of >= (SELECT coalesce(max(as_of), '-infinity') FROM summaries)
    AND (as_of = getvariable('today') OR as_of NOT IN (SELECT as_of FROM summaries));

DELETE FROM listings WHERE as_of IN (FROM newest);
INSERT INTO listings SELECT as_of, metric, definition_id FROM newest, listed;
INSERT INTO definitions SELECT definition_id, fields FROM listed ANTI JOIN definitions USING (definition_id);
