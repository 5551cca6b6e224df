{%- from "_project/prepared.toml" import orders -%}
{%- from "_project/cohort_terms.sql" import has_channels, has_items -%}
{%- set columns = (["channel"] if has_channels else []) + (["item_id"] if has_items else []) + (["item_name"] if "item_name" in sources.orders else []) -%}
{%- if "order_id" in sources.orders -%}
with first_orders as (
  select o.customer_id, o.order_id, o.ordered_at
  from order_totals as o
  join first_purchases as f on f.customer_id = o.customer_id and f.first_purchase_at = o.ordered_at
  where o.amount > 0
  -- Of several orders at one time, the one with the lowest id.
  qualify row_number() over (partition by o.customer_id order by length(o.order_id), o.order_id) = 1
)
select l.customer_id, l.amount, l.{{ columns | join(", l.") }}
from {{ orders }} as l
join first_orders as f on f.customer_id = l.customer_id
where l.amount > 0 and if(f.order_id is null, l.order_id is null and l.ordered_at = f.ordered_at, l.order_id = f.order_id)
{%- else -%}
select l.customer_id, l.amount, l.{{ columns | join(", l.") }}
from {{ orders }} as l
join first_purchases as f on f.customer_id = l.customer_id and f.first_purchase_at = l.ordered_at
where l.amount > 0
{%- endif %}
