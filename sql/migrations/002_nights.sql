-- The two functions are those of history/format_1.py.
UPDATE definitions SET fields = upgraded_definition(
    definitions.fields,
    coalesce(
        (
            SELECT details.fields FROM details
            WHERE result_id = (SELECT max(result_id) FROM summaries WHERE definition_id = definitions.definition_id)
        ),
        '{}'
    )
);

UPDATE details SET fields = upgraded_result(fields);

-- For the partial-load guard. Earlier nights have neither, and so stay judged as they were.
ALTER TABLE summaries ADD COLUMN loaded_ids BIGINT; -- `ids`, and those that the metric left out
ALTER TABLE summaries ADD COLUMN source_fingerprint VARCHAR;

-- The catalog's metrics on each night that was run as the newest. Their JSON is in `definitions`.
CREATE TABLE listings (as_of DATE NOT NULL, metric VARCHAR NOT NULL, definition_id VARCHAR NOT NULL);

-- Every name that a metric has had, so that old links answer once `renamed_from` is gone.
CREATE TABLE renames (earlier VARCHAR NOT NULL, metric VARCHAR NOT NULL);

INSERT INTO renames
SELECT DISTINCT json_extract_string(fields, '$.key.metric') AS earlier, metric
FROM summaries JOIN details USING (result_id)
WHERE segment = '' AND earlier <> metric;

-- The error or suspect result of a rerun that gave way to the better result of its date.
CREATE TABLE failed_reruns (
    metric VARCHAR NOT NULL,
    segment VARCHAR NOT NULL,
    split VARCHAR NOT NULL,
    as_of DATE NOT NULL,
    fields VARCHAR NOT NULL
);
