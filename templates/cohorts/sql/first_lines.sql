{%- from "_project/prepared.toml" import orders -%}
{%- from "_project/cohort_terms.sql" import has_channels, has_items -%}
{%- set columns = (["channel"] if has_channels else []) + (["item_id"] if has_items else []) + (["item_name"] if "item_name" in sources.orders else []) -%}
select l.customer_id, l.amount, l.{{ columns | join(", l.") }}
from {{ orders }} as l
join first_purchases as f on f.customer_id = l.customer_id
{%- if "order_id" in sources.orders %}
where l.amount > 0 and if(f.order_id is null, l.order_id is null and l.ordered_at = f.first_purchase_at, l.order_id = f.order_id)
{%- else %}
where l.amount > 0 and l.ordered_at = f.first_purchase_at
{%- endif %}
