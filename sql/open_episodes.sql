-- The last week of nights of each episode that is open before a date, oldest first.
SELECT result_id, metric
FROM changes
WHERE metric IN getvariable('metrics') AND judged AND as_of < getvariable('before')
WINDOW newest_first AS (PARTITION BY metric, segment, split ORDER BY as_of DESC)
QUALIFY broken_since = first_value(broken_since) OVER newest_first AND row_number() OVER newest_first <= 7
ORDER BY as_of;
