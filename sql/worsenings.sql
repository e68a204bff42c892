-- The end of a query that starts with `nights`, which are rows of `changes`. It adds where a metric got much worse.
-- Each night of an episode is compared with a baseline night, which is at first the episode's first. A night that is
-- much worse becomes the baseline, so that it is news once. So does one that ends a week of much smaller errors, so
-- that the next rise is news again.
episode_nights AS MATERIALIZED (
    SELECT
        first_value(result_id) OVER episode AS episode_id,
        result_id,
        as_of,
        rules_version,
        error_size,
        error_margin,
        breaks AND NOT only_upgraded AS may_worsen,
        max(error_size) OVER (episode ROWS 6 PRECEDING) AS largest_recent_error,
        last_value(CASE WHEN cause IS NOT NULL THEN result_id END IGNORE NULLS) OVER week_before AS last_diagnosed_id,
        list(coalesce(cause, '')) OVER week_before AS recent_causes,
        CASE
            WHEN coalesce(cause, 'unknown') = 'unknown' THEN false
            WHEN last_diagnosed_id IS NULL OR list_contains(recent_causes, cause) THEN false
            WHEN lag(metric_verdict) OVER episode = 'untestable' THEN cause = 'constant'
            -- Skew and outliers differ only in degree, and the diagnosis can tip either way on much the same data.
            WHEN cause = 'skew' OR list_contains(recent_causes, 'unknown')
                OR (cause = 'outliers' AND list_contains(recent_causes, 'skew')) THEN
                error_size >= 1.5 * max(error_size) OVER week_before
                OR abs(skewness) >= $notable_ratio * max(abs(skewness)) OVER week_before
            ELSE true
        END IS TRUE AS has_new_cause
    FROM nights
    WHERE broken_since IS NOT NULL
    WINDOW
        episode AS (PARTITION BY metric, segment, split, broken_since ORDER BY as_of),
        week_before AS (episode ROWS BETWEEN 7 PRECEDING AND 1 PRECEDING)
    QUALIFY error_size IS NOT NULL
),

baselines AS (
    SELECT
        episode_id, result_id, as_of, rules_version, error_size, error_margin,
        NULL::BIGINT AS worse_than_id, false AS has_new_cause
    FROM episode_nights
    QUALIFY row_number() OVER (PARTITION BY episode_id ORDER BY as_of) = 1

    UNION ALL

    SELECT
        episode_id, result_id, as_of, rules_version,
        CASE WHEN has_improved THEN largest_recent_error ELSE error_size END,
        error_margin, worse_than_id, has_new_cause
    FROM (
        SELECT
            night.*,
            night.rules_version <> baseline.rules_version AS crosses_upgrade,
            CASE
                WHEN NOT night.may_worsen OR night.rules_version < baseline.rules_version THEN NULL
                WHEN night.has_new_cause THEN night.last_diagnosed_id
                WHEN night.error_size >= 2 * baseline.error_size
                    AND night.error_size - baseline.error_size > night.error_margin + baseline.error_margin
                    THEN baseline.result_id
            END AS worse_than_id,
            2 * night.largest_recent_error <= baseline.error_size AS has_improved
        FROM baselines AS baseline
        JOIN episode_nights AS night ON night.episode_id = baseline.episode_id AND night.as_of > baseline.as_of
    )
    WHERE worse_than_id IS NOT NULL OR has_improved OR crosses_upgrade
    QUALIFY row_number() OVER (PARTITION BY episode_id ORDER BY as_of) = 1
)

SELECT nights.*, CASE WHEN judged THEN worse_than_id IS NOT NULL END AS worsened, worse_than_id, has_new_cause
FROM nights LEFT JOIN baselines USING (result_id)
