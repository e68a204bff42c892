SELECT
    n AS customer_id,
    CASE WHEN {{ uniform('n', 'region') }} < 0.6 THEN 'UK' ELSE 'EU' END AS region
FROM range(6000) AS numbers (n)
