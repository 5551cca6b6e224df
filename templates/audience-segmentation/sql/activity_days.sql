select customer_id, date(occurred_at) as day, count(*) as actions{{ ", 0 as purchases, 0.0 as spend" if "orders" in sources else "" }}
from behaviour
group by 1, 2
{%- if "orders" in sources %}
union all
select customer_id, day, 0, purchases, spend from order_days
{%- endif %}
