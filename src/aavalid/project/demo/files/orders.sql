-- One row per order.
select customer_id, delivery_hours
from orders
where day >= :start and day < :end
