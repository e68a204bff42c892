-- Ninety days of visits, from 1 January 2026. Low customer numbers visit most, and a few visitors are not signed in.
SELECT
    n AS visit_id,
    CASE WHEN n % 50 > 0 THEN CAST(floor(6000 * pow({{ uniform('n', 'who') }}, 1.5)) AS BIGINT) END AS customer_id,
    TIMESTAMP '2026-01-01' + to_seconds(floor(90 * 86400 * {{ uniform('n', 'when') }})) AS visited_at,
    CASE WHEN {{ uniform('n', 'device') }} < 0.7 THEN 'phone' ELSE 'desktop' END AS device,
    round(200 * exp(2 * {{ uniform('n', 'load') }})) AS load_ms
FROM range(60000) AS numbers (n)
