-- For users' own SQL. They are made afresh by every write, so they can gain columns with no migration.
CREATE OR REPLACE VIEW results AS
SELECT
    CASE WHEN segment = '' THEN metric ELSE metric || '[' || segment || ']' END AS metric,
    split,
    as_of,
    verdict,
    json_extract_string(fields, '$.failure') AS failure,
    json_extract_string(fields, '$.reason') AS reason,
    metric AS catalog_metric,
    nullif(segment, '') AS segment,
    json_extract_string(fields, '$.unchecked_segments')::JSON AS unchecked_segments,
    change,
    redefined,
    broken_since,
    suspect,
    last_valid,
    ids,
    json_extract_string(fields, '$.dropped_ids')::BIGINT AS dropped_ids,
    json_extract_string(fields, '$.simulations')::BIGINT AS simulations,
    json_extract_string(fields, '$.undefined_splits')::BIGINT AS undefined_splits,
    false_positive_rate,
    CASE WHEN rate_low IS NOT NULL THEN list_value(rate_low, rate_high) END AS rate_interval,
    lower_rate,
    higher_rate,
    json_extract_string(fields, '$.ks_distance')::DOUBLE AS ks_distance,
    json_extract_string(fields, '$.extrapolated')::BOOLEAN AS extrapolated,
    coalesce(json_extract_string(fields, '$.enumerated')::BOOLEAN, false) AS enumerated,
    json_extract_string(fields, '$.classic')::JSON AS classic,
    json_extract_string(fields, '$.sensitivity')::JSON AS sensitivity,
    json_extract_string(fields, '$.looks')::JSON AS looks,
    json_extract_string(fields, '$.other_analyses')::JSON AS other_analyses,
    json_extract_string(fields, '$.cause') AS cause,
    json_extract_string(fields, '$.evidence')::JSON AS evidence,
    json_extract_string(fields, '$.remedies')::JSON AS remedies,
    json_extract_string(fields, '$.ruled_out_remedies')::JSON AS ruled_out_remedies,
    json_extract_string(fields, '$.safe_range')::JSON AS safe_range,
    json_extract_string(fields, '$.analysis')::JSON AS analysis,
    json_extract_string(fields, '$.alpha')::DOUBLE AS alpha,
    json_extract_string(fields, '$.limits')::JSON AS limits,
    json_extract_string(fields, '$.settings')::JSON AS settings,
    json_extract_string(fields, '$.histograms')::JSON AS histograms,
    checked_at
FROM changes JOIN details USING (result_id);

CREATE OR REPLACE VIEW draws AS
SELECT
    CASE WHEN segment = '' THEN metric ELSE metric || '[' || segment || ']' END AS metric,
    split,
    as_of,
    draw,
    p_value,
    difference
FROM summaries JOIN simulations USING (result_id);
