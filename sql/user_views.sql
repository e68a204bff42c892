-- For users' own SQL. They are made afresh by every write, so they can gain columns with no migration.
CREATE OR REPLACE VIEW results AS
SELECT
    CASE WHEN segment = '' THEN metric ELSE metric || '[' || segment || ']' END AS metric,
    split,
    as_of,
    verdict,
    metric_verdict,
    json_extract_string(fields, '$.failure') AS failure,
    json_extract_string(fields, '$.reason') AS reason,
    metric AS catalog_metric,
    nullif(segment, '') AS segment,
    json_extract_string(fields, '$.unchecked_segments')::BIGINT AS unchecked_segments,
    change,
    redefined,
    broken_since,
    onset,
    worsened,
    suspect,
    shortfall,
    last_valid,
    ids,
    json_extract_string(fields, '$.dropped_ids')::BIGINT AS dropped_ids,
    coalesce(json_extract_string(fields, '$.sampled')::BOOLEAN, false) AS sampled,
    json_extract_string(fields, '$.simulations')::BIGINT AS simulations,
    json_extract_string(fields, '$.undefined_splits')::BIGINT AS undefined_splits,
    json_extract_string(fields, '$.false_positive_rate')::DOUBLE AS false_positive_rate,
    json_extract_string(fields, '$.rate_interval')::JSON::DOUBLE[] AS rate_interval,
    json_extract_string(fields, '$.lower_rate')::DOUBLE AS lower_rate,
    json_extract_string(fields, '$.higher_rate')::DOUBLE AS higher_rate,
    json_extract_string(fields, '$.ks_distance')::DOUBLE AS ks_distance,
    json_extract_string(fields, '$.extrapolated')::BOOLEAN AS extrapolated,
    coalesce(json_extract_string(fields, '$.enumerated')::BOOLEAN, false) AS enumerated,
    json_extract_string(fields, '$.classic')::JSON AS classic,
    json_extract_string(fields, '$.sensitivity')::JSON AS sensitivity,
    json_extract_string(fields, '$.looks')::JSON AS looks,
    json_extract_string(fields, '$.last_look')::JSON AS last_look,
    json_extract_string(fields, '$.last_look_sensitivity')::JSON AS last_look_sensitivity,
    json_extract_string(fields, '$.plain_test')::JSON AS plain_test,
    json_extract_string(fields, '$.promise_verdict') AS promise_verdict,
    rules_version,
    json_extract_string(fields, '$.other_analyses')::JSON AS other_analyses,
    cause,
    json_extract_string(fields, '$.evidence')::JSON AS evidence,
    json_extract_string(fields, '$.remedies')::JSON AS remedies,
    json_extract_string(fields, '$.metric_remedies')::JSON AS metric_remedies,
    json_extract_string(fields, '$.ruled_out_remedies')::JSON AS ruled_out_remedies,
    json_extract_string(fields, '$.safe_range')::JSON AS safe_range,
    json_extract_string(fields, '$.analysis')::JSON AS analysis,
    json_extract_string(fields, '$.alpha')::DOUBLE AS alpha,
    json_extract_string(fields, '$.limits')::JSON AS limits,
    json_extract_string(fields, '$.settings')::JSON AS settings,
    json_extract_string(fields, '$.histograms')::JSON AS histograms,
    checked_at
FROM tracked JOIN details USING (result_id);

CREATE OR REPLACE VIEW draws AS
SELECT
    CASE WHEN segment = '' THEN metric ELSE metric || '[' || segment || ']' END AS metric,
    split,
    as_of,
    draw,
    p_value,
    difference
FROM summaries JOIN simulations USING (result_id);

CREATE OR REPLACE VIEW experiments AS
SELECT
    name,
    as_of,
    json_extract_string(fields, '$.owner') AS owner,
    json_extract_string(fields, '$.running')::BOOLEAN AS running,
    json_extract_string(fields, '$.error') AS error,
    json_extract_string(fields, '$.arms')::JSON AS arms,
    json_extract_string(fields, '$.problems')::JSON AS problems,
    json_extract_string(fields, '$.any_significant_rate')::DOUBLE AS any_significant_rate,
    json_extract_string(fields, '$.any_win_rate')::DOUBLE AS any_win_rate,
    checked_at
FROM experiment_checks JOIN details USING (result_id);

CREATE OR REPLACE VIEW experiment_results AS
SELECT
    name AS experiment,
    as_of,
    json_extract_string(result, '$.metric') AS metric,
    json_extract_string(result, '$.observed.treatment') AS treatment,
    json_extract_string(result, '$.verdict') AS verdict,
    json_extract_string(result, '$.observed.difference')::DOUBLE AS difference,
    json_extract_string(result, '$.observed.p_value')::DOUBLE AS p_value,
    json_extract_string(result, '$.observed.outcome') AS outcome,
    json_extract_string(result, '$.observed.holds')::BOOLEAN AS holds,
    json_extract_string(result, '$.observed.randomisation_p_value')::DOUBLE AS randomisation_p_value,
    json_extract_string(result, '$.observed.adjusted_p_value')::DOUBLE AS adjusted_p_value
FROM (
    SELECT name, as_of, unnest(json_extract(fields, '$.results[*]')) AS result
    FROM experiment_checks JOIN details USING (result_id)
);
