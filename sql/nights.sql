-- The view `tracked` would run the change rules on every metric, whichever are asked for.
SELECT
    result_id, metric, segment, split, as_of, window_days, rules_version, error_reason,
    metric_verdict AS verdict, failure, false_positive_rate, rate_low, rate_high, lower_rate, higher_rate,
    judged, suspect, shortfall, change, redefined, broken_since, onset, worsened, has_new_cause,
    last_judged_id, last_valid_id, worse_than_id,
    hash(metric, segment, split, fingerprint) AS series_and_definition
FROM (
    WITH RECURSIVE nights AS MATERIALIZED (
        FROM changes WHERE metric IN getvariable('metrics') AND as_of <= getvariable('last')
    ),
    $worsenings
)
ORDER BY metric, segment, split, as_of;
