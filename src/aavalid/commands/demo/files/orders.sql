-- One row per order.
select customer_id, day, items, warranty_amount, delivery_hours
from orders
where day >= :start and day < :end
