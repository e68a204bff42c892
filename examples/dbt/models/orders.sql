-- One visit in five leads to an order within three days. A school's order on 20 March is far larger than the rest.
SELECT
    visit_id AS order_id,
    customer_id,
    visited_at + to_seconds(floor(3 * 86400 * pow({{ uniform('visit_id', 'wait') }}, 4))) AS ordered_at,
    device,
    'title ' || CAST(floor(40 * {{ uniform('visit_id', 'title') }}) AS INTEGER) AS title,
    CAST(8 - 15 * ln({{ uniform('visit_id', 'amount') }}) AS DECIMAL(12, 2)) AS amount,
    CASE WHEN {{ uniform('visit_id', 'coupon') }} < 0.3 THEN 1 + visit_id % 5 END AS discount,
    {{ uniform('visit_id', 'return') }} < 0.1 AS is_returned
FROM {{ ref('visits') }}
WHERE {{ uniform('visit_id', 'buys') }} < 0.2
UNION ALL
SELECT 60000, 17, TIMESTAMP '2026-03-20 09:30:00', 'desktop', 'title 3', 48000, NULL, false
