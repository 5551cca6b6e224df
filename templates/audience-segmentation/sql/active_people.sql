{%- set logs = (["orders"] if "orders" in sources else []) + (["events"] if "events" in sources and "customer_id" in sources.events else []) -%}
{%- set address = "if(contains(customer_id, '@'), customer_id, null)" -%}
select customer_id, max(email) as email
from (
  {%- for log in logs %}
  {{ "" if loop.first else "union all " }}select customer_id, {{ "coalesce(email, " ~ address ~ ")" if "email" in sources[log] else address }} as email from {{ log }}
  {%- endfor %}
)
where customer_id is not null
group by customer_id
