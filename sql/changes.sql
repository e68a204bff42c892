-- The change rules. Nothing derived is stored, so the order in which dates arrive can't matter.
CREATE OR REPLACE VIEW changes AS
WITH sized AS (
    -- Suspect nights count towards the median, so a lasting drop is accepted by its fifth night.
    SELECT
        *,
        median(ids) OVER (
            PARTITION BY metric, segment, split, fingerprint, verdict = 'error'
            ORDER BY as_of ROWS BETWEEN 7 PRECEDING AND 1 PRECEDING
        ) AS usual_ids,
        -- No edit to a metric changes how many IDs its source loads. An edit to the source may, so only its first
        -- night is compared with the nights before.
        coalesce(
            median(loaded_ids) OVER (
                PARTITION BY metric, segment, split, source_fingerprint, verdict = 'error'
                ORDER BY as_of ROWS BETWEEN 7 PRECEDING AND 1 PRECEDING
            ),
            median(coalesce(loaded_ids, ids)) OVER (
                PARTITION BY metric, segment, split, verdict = 'error'
                ORDER BY as_of ROWS BETWEEN 7 PRECEDING AND 1 PRECEDING
            )
        ) AS usual_loaded_ids
    FROM summaries
),

measured AS (
    -- A segment of a few dozen IDs can halve by chance.
    SELECT
        *,
        (
            (ids < min_ids_ratio * usual_ids AND (segment = '' OR usual_ids >= 100))
            OR (loaded_ids < min_ids_ratio * usual_loaded_ids AND segment = '')
        ) IS TRUE AS short
    FROM sized
),

screened AS (
    -- If the whole metric is short of IDs, none of its segments can be trusted.
    SELECT
        *,
        verdict <> 'error' AND (
            short OR bool_or(short AND segment = '') OVER (PARTITION BY metric, split, as_of)
        ) AS suspect,
        verdict <> 'error' AND NOT suspect AS judged,
        judged AND verdict IN ($broken_verdicts) AS breaks
    FROM measured
),

remembered AS (
    SELECT
        *,
        last_value(CASE WHEN judged THEN fingerprint END IGNORE NULLS) OVER earlier AS last_fingerprint,
        last_value(CASE WHEN judged THEN result_id END IGNORE NULLS) OVER earlier AS last_judged_id,
        last_value(CASE WHEN judged AND verdict = 'valid' THEN as_of END IGNORE NULLS) OVER earlier AS last_valid,
        last_value(CASE WHEN judged AND verdict = 'valid' THEN result_id END IGNORE NULLS) OVER earlier AS last_valid_id,
        last_value(CASE WHEN breaks THEN true WHEN judged AND verdict = 'valid' THEN false END IGNORE NULLS)
            OVER earlier IS TRUE AS was_broken
    FROM screened
    WINDOW earlier AS (
        PARTITION BY metric, segment, split ORDER BY as_of ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )
)

SELECT
    * EXCLUDE (short, breaks, last_fingerprint, was_broken),
    CASE WHEN judged THEN 2 WHEN suspect THEN 1 ELSE 0 END AS standing,
    CASE
        WHEN NOT judged THEN NULL
        WHEN last_fingerprint IS NULL THEN 'new'
        WHEN was_broken AND verdict = 'valid' THEN 'recovered'
        WHEN was_broken THEN 'still_broken'
        WHEN breaks THEN 'regressed'
        WHEN verdict = 'borderline' THEN 'drifting'
        ELSE 'steady'
    END AS change,
    CASE WHEN judged THEN coalesce(fingerprint <> last_fingerprint, false) END AS redefined,
    CASE WHEN judged AND verdict <> 'valid' AND (breaks OR was_broken) THEN
        last_value(CASE WHEN breaks AND NOT was_broken THEN as_of END IGNORE NULLS) OVER (
            PARTITION BY metric, segment, split ORDER BY as_of ROWS UNBOUNDED PRECEDING
        )
    END AS broken_since
FROM remembered;
