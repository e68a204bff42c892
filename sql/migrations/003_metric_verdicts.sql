-- What a migration removes stays in the file's free blocks until the file is rewritten. The flag outlasts a kill.
ALTER TABLE aavalid_format ADD COLUMN needs_rewrite BOOLEAN DEFAULT false;

-- The levels with the fewest IDs may be single people, so their names give way to their number.
UPDATE details
SET fields = json_merge_patch(
    fields, json_object('unchecked_segments', json_array_length(fields, '$.unchecked_segments'))
)
WHERE contains(fields, '"unchecked_segments":[');

ALTER TABLE failed_reruns ADD COLUMN shortfall STRUCT("of" VARCHAR, ids BIGINT, usual_ids BIGINT, segment VARCHAR);

UPDATE failed_reruns
SET fields = json_merge_patch(
    fields, json_object('unchecked_segments', json_array_length(fields, '$.unchecked_segments'))
)
WHERE contains(fields, '"unchecked_segments":[');

ALTER TABLE summaries RENAME TO summaries_2;

-- A row per metric, segment, split and date, with only what the change rules and the timelines read.
CREATE TABLE summaries (
    result_id BIGINT NOT NULL,
    metric VARCHAR NOT NULL,
    segment VARCHAR NOT NULL, -- '' for the whole metric
    split VARCHAR NOT NULL,
    as_of DATE NOT NULL,
    checked_at TIMESTAMP NOT NULL, -- UTC
    definition_id VARCHAR NOT NULL,
    fingerprint VARCHAR NOT NULL,
    window_days INTEGER,
    verdict VARCHAR NOT NULL,
    error_reason VARCHAR,

    -- For the partial-load guard.
    ids BIGINT,
    loaded_ids BIGINT, -- `ids`, and those that the metric left out
    nonzero_ids BIGINT,
    min_ids_ratio DOUBLE NOT NULL,
    metric_fingerprint VARCHAR NOT NULL, -- of the metric's own keys, apart from its source
    segment_columns VARCHAR NOT NULL,
    was_short BOOLEAN, -- what the guard said of a night that an earlier format stored

    -- The metric apart from its settings: where the team peeks, these are the last look's.
    metric_verdict VARCHAR NOT NULL,
    failure VARCHAR,
    cause VARCHAR,
    false_positive_rate DOUBLE,
    rate_low DOUBLE,
    rate_high DOUBLE,
    lower_rate DOUBLE,
    higher_rate DOUBLE,
    error_size DOUBLE, -- see history/error_size.py
    error_margin DOUBLE,

    -- To tell a change in the data from an upgrade.
    rules_version INTEGER NOT NULL,
    previous_rules_verdict VARCHAR, -- what the version before would have said, where that is known
    counts_other_ids BOOLEAN NOT NULL, -- than the version before would have
    skewness DOUBLE -- of the raw data
);

INSERT INTO summaries BY NAME
WITH guarded AS (
    -- The guard as it was, so that every stored night keeps its standing.
    SELECT
        *,
        median(ids) OVER (
            PARTITION BY metric, segment, split, fingerprint, verdict = 'error'
            ORDER BY as_of ROWS BETWEEN 7 PRECEDING AND 1 PRECEDING
        ) AS usual_ids,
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
    FROM summaries_2
),

stored AS (
    SELECT
        result_id,
        json_extract_string(
            fields,
            [
                '$.reason', '$.failure', '$.cause', '$.evidence.raw_skewness', '$.evidence.skewness',
                '$.settings.segments', '$.evidence.nonzero_ids'
            ]
        ) AS found
    FROM details
),

defined AS (
    SELECT
        definition_id,
        json_extract_string(fields, '$.window_days')::INTEGER AS window_days,
        left(sha256(coalesce(json_extract(fields, '$.metric_keys'), '{}')::VARCHAR), 12) AS metric_fingerprint
    FROM definitions
),

last_broken AS (
    -- The first night under this format is compared with this one. The function is in history/migrations.py.
    SELECT result_id, stored_error_size(fields) AS size_and_margin
    FROM details
    WHERE result_id IN (
        SELECT arg_max(result_id, as_of) FROM summaries_2
        WHERE verdict IN ('invalid', 'untestable')
        GROUP BY metric, segment, split
    )
)

SELECT
    guarded.* EXCLUDE (source_fingerprint, usual_ids, usual_loaded_ids),
    window_days,
    metric_fingerprint,
    found[7]::BIGINT AS nonzero_ids,
    CASE WHEN verdict = 'error' THEN found[1] END AS error_reason,
    coalesce(array_to_string(found[6]::JSON::VARCHAR[], ','), '') AS segment_columns,
    (
        (ids < min_ids_ratio * usual_ids AND (segment = '' OR usual_ids >= 100))
        OR (loaded_ids < min_ids_ratio * usual_loaded_ids AND segment = '')
    ) IS TRUE AS was_short,
    verdict AS metric_verdict,
    found[2] AS failure,
    found[3] AS cause,
    size_and_margin[1] AS error_size,
    size_and_margin[2] AS error_margin,
    1 AS rules_version,
    false AS counts_other_ids,
    try_cast(coalesce(found[4], found[5]) AS DOUBLE) AS skewness
FROM guarded
LEFT JOIN stored USING (result_id)
LEFT JOIN defined USING (definition_id)
LEFT JOIN last_broken USING (result_id)
ORDER BY result_id;

DROP TABLE summaries_2;

-- A row per real experiment and date. Its JSON is in `details`.
CREATE TABLE experiment_checks (
    result_id BIGINT NOT NULL,
    name VARCHAR NOT NULL,
    as_of DATE NOT NULL,
    checked_at TIMESTAMP NOT NULL, -- UTC
    standing INTEGER NOT NULL, -- 0 if it could not be checked, 1 if some of its metrics could not, and else 2
    findings VARCHAR[] NOT NULL
);

-- News that is not about a series has an experiment, a topic or both, and '' for its metric, segment and split.
ALTER TABLE announcements ADD COLUMN experiment VARCHAR DEFAULT '';
ALTER TABLE announcements ADD COLUMN topic VARCHAR DEFAULT '';
ALTER TABLE announcements ADD COLUMN rules_version INTEGER DEFAULT 1;
