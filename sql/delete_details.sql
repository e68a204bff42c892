-- The bounds let DuckDB skip the other nights' row groups.
DELETE FROM details
WHERE result_id BETWEEN list_min(getvariable('ids')) AND list_max(getvariable('ids'))
    AND result_id IN (SELECT unnest(getvariable('ids')));

DELETE FROM simulations
WHERE result_id BETWEEN list_min(getvariable('ids')) AND list_max(getvariable('ids'))
    AND result_id IN (SELECT unnest(getvariable('ids')));
