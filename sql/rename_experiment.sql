-- Where both names have a row, the new name's stands and the other stays under the old name.
UPDATE experiment_checks SET name = getvariable('new')
WHERE name = getvariable('old') AND as_of NOT IN (SELECT as_of FROM experiment_checks WHERE name = getvariable('new'));

UPDATE announcements SET experiment = getvariable('new')
WHERE experiment = getvariable('old')
    AND (channel, kind, topic) NOT IN (
        SELECT channel, kind, topic FROM announcements WHERE experiment = getvariable('new')
    );
