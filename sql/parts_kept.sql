-- The time is compared too, since a file that a user has put back from their own backup gives its IDs out again.
INSERT INTO unchanged
SELECT * FROM entries SEMI JOIN (
    SELECT result_id, checked_at FROM earlier.summaries
    UNION ALL
    SELECT result_id, checked_at FROM earlier.experiment_checks
) USING (result_id, checked_at);

-- A migration may have rewritten the details.
INSERT INTO packed.aavalid_parts.details
SELECT * FROM earlier.aavalid_parts.details SEMI JOIN unchanged USING (result_id)
WHERE (SELECT max(version) FROM earlier.aavalid_format) = (SELECT max(version) FROM history.aavalid_format)
ORDER BY result_id;

INSERT INTO packed.aavalid_parts.draws
SELECT * FROM earlier.aavalid_parts.draws
WHERE result_id IN (SELECT result_id FROM unchanged WHERE as_of >= getvariable('draws_from'))
ORDER BY result_id;
