-- A list, unlike a subquery, is tested before the change rules run.
SELECT * EXCLUDE (checked_at, definition_id, fingerprint, source_fingerprint, min_ids_ratio, standing)
FROM changes
WHERE metric IN getvariable('metrics') AND as_of BETWEEN getvariable('first') AND getvariable('last')
ORDER BY metric, segment, split, as_of;
