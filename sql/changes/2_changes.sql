-- The change rules. Nothing derived is stored, so the order in which dates arrive can't matter.
CREATE OR REPLACE VIEW changes AS
WITH screened AS (
    SELECT *, judged AND metric_verdict IN ($broken_verdicts) AS breaks FROM loads
),

remembered AS (
    SELECT
        *,
        last_value(
            CASE WHEN judged THEN
                struct_pack(
                    result_id, fingerprint, metric_verdict, rules_version, previous_rules_verdict, counts_other_ids,
                    ids, skewness
                )
            END IGNORE NULLS
        ) OVER earlier AS last_night,
        last_value(CASE WHEN judged AND metric_verdict = 'valid' THEN as_of END IGNORE NULLS) OVER earlier AS last_valid,
        last_value(CASE WHEN judged AND metric_verdict = 'valid' THEN result_id END IGNORE NULLS)
            OVER earlier AS last_valid_id
    FROM screened
    WINDOW earlier AS (
        PARTITION BY metric, segment, split ORDER BY as_of ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )
),

compared AS (
    -- Where two releases judged the two nights, was the upgrade alone the reason for another verdict? A backfill can
    -- put the newer release's night first.
    SELECT
        *,
        judged AND rules_version <> last_night.rules_version AS crosses_upgrade,
        CASE WHEN rules_version > last_night.rules_version THEN metric_verdict ELSE last_night.metric_verdict END
            AS by_newer_rules,
        CASE rules_version - last_night.rules_version
            WHEN 1 THEN previous_rules_verdict
            WHEN -1 THEN last_night.previous_rules_verdict
        END AS by_older_rules,
        (
            crosses_upgrade AND fingerprint = last_night.fingerprint
            AND (
                counts_other_ids OR last_night.counts_other_ids
                OR greatest(ids, last_night.ids) < $notable_ratio * least(ids, last_night.ids)
                AND abs(skewness - last_night.skewness) < greatest(
                    $notable_skewness, ($notable_ratio - 1) * least(abs(skewness), abs(last_night.skewness))
                )
            )
        ) IS TRUE AS only_upgraded,
        (
            crosses_upgrade AND metric_verdict <> last_night.metric_verdict AND (
                -- The newer rules excuse what the older still blame.
                (by_older_rules NOT IN ('valid', by_newer_rules) AND by_newer_rules NOT IN ($broken_verdicts))
                -- Nothing shows that the data moved, and the two versions disagree about it, or may.
                OR (only_upgraded AND by_older_rules IS DISTINCT FROM by_newer_rules)
                -- The rows are the same.
                OR (only_upgraded AND ids = last_night.ids AND abs(skewness - last_night.skewness) < 1e-9)
            )
        ) IS TRUE AS upgrade_explains,
        judged AND NOT breaks AND (metric_verdict = 'valid' OR upgrade_explains) AS clears
    FROM remembered
),

changed AS (
    SELECT
        *,
        last_value(CASE WHEN breaks THEN true WHEN clears THEN false END IGNORE NULLS) OVER (
            PARTITION BY metric, segment, split ORDER BY as_of ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) IS TRUE AS was_broken,
        breaks AND NOT was_broken AS starts_episode,
        CASE
            WHEN NOT judged THEN NULL
            WHEN last_night IS NULL THEN 'new'
            WHEN upgrade_explains AND (starts_episode OR (was_broken AND clears)) THEN 'rejudged'
            WHEN was_broken AND clears THEN 'recovered'
            WHEN was_broken THEN 'still_broken'
            WHEN breaks THEN 'regressed'
            WHEN metric_verdict = 'borderline' THEN 'drifting'
            ELSE 'steady'
        END AS change,
        judged AND NOT clears AND (breaks OR was_broken) AS in_episode
    FROM compared
)

SELECT
    * EXCLUDE (
        last_night, crosses_upgrade, by_newer_rules, by_older_rules, upgrade_explains, clears, was_broken,
        starts_episode, in_episode
    ),
    last_night.result_id AS last_judged_id,
    CASE WHEN judged THEN coalesce(fingerprint <> last_night.fingerprint, false) END AS redefined,
    CASE WHEN in_episode THEN last_value(CASE WHEN starts_episode THEN as_of END IGNORE NULLS) OVER so_far END
        AS broken_since,
    CASE WHEN in_episode THEN last_value(CASE WHEN starts_episode THEN change END IGNORE NULLS) OVER so_far END AS onset
FROM changed
WINDOW so_far AS (PARTITION BY metric, segment, split ORDER BY as_of ROWS UNBOUNDED PRECEDING);
