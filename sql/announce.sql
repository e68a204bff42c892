DELETE FROM announcements
WHERE channel = getvariable('channel')
    AND (metric, segment, split, kind) IN (SELECT metric, segment, split, kind FROM news);

INSERT INTO announcements
SELECT getvariable('channel'), metric, segment, split, kind, as_of, getvariable('delivered'), ''
FROM news
WHERE NOT is_over;
