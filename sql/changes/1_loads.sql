-- The partial-load guard: each night, with the count of IDs that is far below its usual one, if any.
-- Usual is the median of the seven nights before. Short nights count too, so a lasting drop is accepted by its fifth.
-- Of an even number of nights, the quantile 0.55 takes the upper middle one, so that it is a count that did occur.
CREATE OR REPLACE VIEW loads AS
WITH nights AS NOT MATERIALIZED (
    -- A night that is run with the guard off starts a new count, which is how a team accepts a drop at once.
    SELECT
        *,
        count(CASE WHEN min_ids_ratio = 0 THEN 1 END) OVER (
            PARTITION BY metric, segment, split ORDER BY as_of ROWS UNBOUNDED PRECEDING
        ) AS restarts
    FROM summaries
),

usual AS (
    -- An edit of the source never resets the guard, since a bad edit is a common cause of a partial load. But a window
    -- that is half as long may hold half the IDs. An edit of the metric may leave out IDs that loaded.
    SELECT
        *,
        least(
            quantile_disc(ids, 0.55) OVER same_metric,
            quantile_disc(ids / window_days, 0.55) OVER same_metric * window_days
        ) AS usual_ids,
        least(
            quantile_disc(coalesce(loaded_ids, ids), 0.55) OVER any_metric,
            quantile_disc(coalesce(loaded_ids, ids) / window_days, 0.55) OVER any_metric * window_days
        ) AS usual_loaded_ids,
        -- Under `nulls: zero`, a column that fails to load only adds zeros. So does an event that becomes rare, which
        -- is a regression. So this count is watched only where it would make a broken metric look mended.
        CASE WHEN
            bool_or(metric_verdict IN ($broken_verdicts)) OVER same_metric
            AND metric_verdict NOT IN ($broken_verdicts)
            AND window_days IS NOT DISTINCT FROM max(window_days) OVER same_metric
        THEN quantile_disc(nonzero_ids, 0.55) OVER same_metric END AS usual_nonzero_ids
    FROM nights
    WINDOW
        same_metric AS (
            PARTITION BY metric, segment, split, restarts, metric_fingerprint, verdict = 'error'
            ORDER BY as_of ROWS BETWEEN 7 PRECEDING AND 1 PRECEDING
        ),
        any_metric AS (
            PARTITION BY metric, segment, split, restarts, verdict = 'error'
            ORDER BY as_of ROWS BETWEEN 7 PRECEDING AND 1 PRECEDING
        )
),

levels AS (
    -- Each level on each night of its metric. One that is gone, or too small to check, has no row of its own.
    SELECT
        whole.result_id,
        known.segment,
        own.result_id IS NULL AS is_gone,
        CASE WHEN is_gone THEN 0 ELSE own.ids END AS level_ids,
        quantile_disc(level_ids, 0.55) OVER week_before AS usual_ids,
        CASE WHEN count(level_ids) OVER week_before = 7 THEN min(level_ids) OVER week_before END AS fewest_ids,
        -- A level with no row has at most the IDs that the other levels of its column leave over.
        least(
            $min_segment_ids - 1,
            whole.ids - coalesce(sum(own.ids) OVER (PARTITION BY whole.result_id, split_part(known.segment, '=', 1)), 0)
        ) AS most_ids_left,
        whole.min_ids_ratio
    FROM (FROM nights WHERE segment = '' AND segment_columns <> '' AND verdict <> 'error') AS whole
    JOIN (SELECT DISTINCT metric, split, segment FROM summaries WHERE segment <> '') AS known USING (metric, split)
    LEFT JOIN summaries AS own
        ON (own.metric, own.split, own.segment, own.as_of) = (whole.metric, whole.split, known.segment, whole.as_of)
    WINDOW week_before AS (
        PARTITION BY
            whole.metric, whole.split, known.segment,
            whole.restarts, whole.metric_fingerprint, whole.segment_columns, whole.window_days
        ORDER BY whole.as_of ROWS BETWEEN 7 PRECEDING AND 1 PRECEDING
    )
),

gone AS (
    -- A small level can slip under the size that is checked by chance, or every weekend. So it counts as gone only if
    -- it is far below each of the seven nights before: by five standard deviations of a Poisson count.
    SELECT result_id, max({'usual_ids': usual_ids, 'segment': segment}) AS largest_gone
    FROM levels
    WHERE is_gone AND (
        usual_ids >= $large_count
        OR most_ids_left < least(min_ids_ratio * fewest_ids, fewest_ids - 5 * sqrt(fewest_ids))
    )
    GROUP BY result_id
),

measured AS (
    SELECT
        * EXCLUDE (restarts, usual_ids, usual_loaded_ids, usual_nonzero_ids, largest_gone),
        CASE
            WHEN NOT was_short THEN NULL
            WHEN segment = '' AND coalesce(loaded_ids, ids) < min_ids_ratio * usual_loaded_ids THEN
                {'of': 'source', 'ids': coalesce(loaded_ids, ids), 'usual_ids': usual_loaded_ids::BIGINT, 'segment': NULL}
            WHEN largest_gone IS NOT NULL AND was_short IS NULL AND min_ids_ratio > 0 THEN {
                'of': 'missing_segment',
                'ids': 0,
                'usual_ids': largest_gone.usual_ids::BIGINT,
                'segment': largest_gone.segment
            }
            WHEN ids < min_ids_ratio * usual_ids AND (segment = '' OR usual_ids >= $large_count) THEN {
                'of': CASE WHEN segment = '' THEN 'values' ELSE 'segment' END,
                'ids': ids,
                'usual_ids': usual_ids::BIGINT,
                'segment': nullif(segment, '')
            }
            WHEN nonzero_ids < min_ids_ratio * usual_nonzero_ids AND usual_nonzero_ids >= $large_count THEN
                {'of': 'nonzero', 'ids': nonzero_ids, 'usual_ids': usual_nonzero_ids, 'segment': nullif(segment, '')}
        END AS own_shortfall,
        coalesce(was_short, own_shortfall IS NOT NULL) AS is_short
    FROM usual LEFT JOIN gone USING (result_id)
)

-- If the whole metric is short of IDs, none of its segments can be trusted.
SELECT
    * EXCLUDE (own_shortfall, is_short),
    verdict <> 'error' AND (is_short OR first_value(is_short AND segment = '') OVER night) AS suspect,
    verdict <> 'error' AND NOT suspect AS judged,
    CASE WHEN judged THEN 2 WHEN suspect THEN 1 ELSE 0 END AS standing,
    CASE WHEN verdict <> 'error' THEN
        coalesce(first_value(CASE WHEN segment = '' THEN own_shortfall END) OVER night, own_shortfall)
    END AS shortfall
FROM measured
WINDOW night AS (PARTITION BY metric, split, as_of ORDER BY segment);
