-- News with no date is an end.
DELETE FROM announcements
WHERE channel = getvariable('channel')
    AND (kind, metric, segment, split, experiment, topic) IN (
        SELECT kind, metric, segment, split, experiment, topic FROM news
    );

INSERT INTO announcements BY NAME
SELECT
    *,
    getvariable('channel') AS channel,
    getvariable('delivered') AS delivered,
    getvariable('rules_version') AS rules_version
FROM news
WHERE as_of IS NOT NULL;
