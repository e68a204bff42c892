-- The waiting results that still need storing.
-- A run may have died between storing waiting results and removing their file, or a later run may have overtaken them.
SELECT waiting.*
FROM waiting ANTI JOIN summaries AS stored
    ON (stored.metric, stored.split, stored.as_of) = (waiting.metric, waiting.split, waiting.as_of)
    AND (stored.checked_at = waiting.checked_at OR (stored.checked_at > waiting.checked_at AND stored.verdict <> 'error'));
