-- Today's catalog says nothing of how it stood on an earlier night. So it is recorded only for a date that is newer than
-- every stored one, or for today.
CREATE OR REPLACE TEMP TABLE newest AS
SELECT as_of FROM (SELECT unnest(getvariable('dates')) AS as_of)
WHERE as_of >= (SELECT coalesce(max(as_of), '-infinity') FROM summaries)
    AND (as_of = getvariable('today') OR as_of NOT IN (SELECT as_of FROM summaries));

DELETE FROM listings WHERE as_of IN (FROM newest);
INSERT INTO listings SELECT as_of, metric, definition_id FROM newest, listed;
INSERT INTO definitions SELECT definition_id, fields FROM listed ANTI JOIN definitions USING (definition_id);
