-- One row per customer who visited in the window.
with visited as (
    select
        customer_id,
        sum(minutes) as minutes,
        sum(page_views) as page_views,
        sum(searches) as searches
    from visits
    where day >= :start and day < :end
    group by customer_id
),
bought as (
    select
        customer_id,
        count(*) as orders,
        sum(items) as items,
        sum(amount) as revenue,
        sum(gift_card_amount) as gift_card_sales,
        bool_or(charged_back) as charged_back
    from orders
    where day >= :start and day < :end
    group by customer_id
)
select
    customer_id,
    platform,
    minutes,
    page_views,
    searches,
    orders is not null as ordered,
    coalesce(orders, 0) as orders,
    coalesce(items, 0) as items,
    coalesce(revenue, 0) as revenue,
    coalesce(gift_card_sales, 0) as gift_card_sales,
    coalesce(charged_back, false) as charged_back
from visited
join customers using (customer_id)
left join bought using (customer_id)
