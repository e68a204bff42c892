-- Where both names have a row, the new name's stands and the other stays under the old name.
UPDATE summaries SET metric = getvariable('new')
WHERE metric = getvariable('old')
    AND (split, as_of) NOT IN (SELECT split, as_of FROM summaries WHERE metric = getvariable('new'));

UPDATE announcements SET metric = getvariable('new')
WHERE metric = getvariable('old')
    AND (channel, segment, split, kind) NOT IN (
        SELECT channel, segment, split, kind FROM announcements WHERE metric = getvariable('new')
    );

UPDATE acknowledgements SET metric = getvariable('new') WHERE metric = getvariable('old');
UPDATE failed_reruns SET metric = getvariable('new') WHERE metric = getvariable('old');

UPDATE listings SET metric = getvariable('new')
WHERE metric = getvariable('old') AND as_of NOT IN (SELECT as_of FROM listings WHERE metric = getvariable('new'));

DELETE FROM renames WHERE earlier = getvariable('old');
UPDATE renames SET metric = getvariable('new') WHERE metric = getvariable('old');
INSERT INTO renames VALUES (getvariable('old'), getvariable('new'));
