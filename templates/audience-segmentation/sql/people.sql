{%- set logs = (["orders"] if "orders" in sources else []) + (["events"] if "events" in sources and "customer_id" in sources.events else []) -%}
{%- set fields = sources.customers if "customers" in sources else [] -%}
{%- set address = "if(contains(i.customer_id, '@'), i.customer_id, null)" -%}
with {% if logs %}active as (
  {% for log in logs %}{{ "" if loop.first else "\n  union\n  " }}select distinct customer_id from {{ log }} where customer_id is not null{% endfor %}
){{ ",\n" if fields else "" }}{% endif %}
{%- if fields %}listed as (
  {%- if "email" in fields and logs %}
  -- Orders may name a customer by their address.
  select if(email in (select customer_id from active), email, coalesce(customer_id, email)) as customer_id, * exclude (customer_id)
  {%- elif "email" in fields %}
  select coalesce(customer_id, email) as customer_id, * exclude (customer_id)
  {%- else %}
  select *
  {%- endif %}
  from customers
),
details as (select * from listed where customer_id is not null qualify row_number() over (partition by customer_id order by customer_id) = 1)
select i.customer_id, {{ "coalesce(d.email, " ~ address ~ ")" if "email" in fields else address }} as email, d.* exclude (customer_id{{ ", email" if "email" in fields else "" }})
from (select customer_id from details{{ " union select customer_id from active" if logs else "" }}) as i
left join details as d on d.customer_id = i.customer_id
{%- else %}
select i.customer_id, {{ address }} as email
from active as i
{%- endif %}
