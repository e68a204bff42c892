-- One row for each customer with an invoice in the window. Runs on DuckDB and on PostgreSQL.
WITH lines AS (
    -- Decimals add up exactly, so the totals are the same on any warehouse and in any order.
    SELECT customer_id, quantity * CAST(unit_price AS DECIMAL(12, 3)) AS amount
    FROM online_retail
    WHERE customer_id IS NOT NULL  -- a guest can't be assigned to an arm
      AND invoiced_at >= :start
      AND invoiced_at < :end
)
SELECT
    customer_id,
    SUM(GREATEST(amount, 0)) AS gross_revenue,  -- a refund is a line with a negative quantity
    SUM(amount) AS net_revenue
FROM lines
GROUP BY customer_id
