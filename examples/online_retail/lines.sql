-- The invoice lines in the window. Runs on DuckDB and on PostgreSQL.
SELECT
    customer_id,
    invoiced_at,
    invoice,
    stock_code,
    quantity,  -- negative in a refund
    -- Decimals add up exactly, so the totals are the same on any warehouse and in any order.
    quantity * CAST(unit_price AS DECIMAL(12, 3)) AS amount
FROM online_retail
WHERE customer_id IS NOT NULL  -- a guest can't be assigned to an arm
  AND invoiced_at >= :start
  AND invoiced_at < :end
