{%- set has_events = "events" in sources and "customer_id" in sources.events -%}
{%- if "orders" in sources -%}
{%- if "order_id" in sources.orders -%}
select customer_id, min(ordered_at) as occurred_at, 'purchase' as event from orders where order_id is not null group by customer_id, order_id having sum(amount) > 0
union all
select customer_id, ordered_at, 'purchase' from orders where order_id is null and amount > 0
{%- else -%}
select customer_id, ordered_at as occurred_at, 'purchase' as event from orders where amount > 0
{%- endif %}
{{ "union all" if has_events else "" }}
{% endif -%}
{%- if has_events -%}
select customer_id, occurred_at, event from events{{ " where lower(event) <> 'purchase'" if "orders" in sources else "" }}
{%- endif %}
