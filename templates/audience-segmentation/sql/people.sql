{%- set logs = (["orders"] if "orders" in sources else []) + (["events"] if "events" in sources and "customer_id" in sources.events else []) -%}
{%- set fields = sources.customers if "customers" in sources else [] -%}
{%- set address = "if(contains(customer_id, '@'), customer_id, null)" -%}
{%- if fields -%}
with addressed as (
  select {{ "coalesce(customer_id, email)" if "email" in fields else "customer_id" }} as customer_id,
         {{ "coalesce(email, " ~ address ~ ")" if "email" in fields else address }} as email
         {%- if "email" in fields %}, * exclude (customer_id, email){% else %}, * exclude (customer_id){% endif %}
  from customers
),
{%- if logs %}
-- The list and the orders may name one customer differently, and share the address.
listed as (
  select if(c.customer_id in (select customer_id from active_people), c.customer_id, coalesce(a.customer_id, c.customer_id)) as customer_id, c.* exclude (customer_id)
  from addressed as c
  left join (select email, min(customer_id) as customer_id from active_people group by email) as a on a.email = c.email
),
{%- endif %}
details as (
  select * from {{ "listed" if logs else "addressed" }} where customer_id is not null qualify row_number() over (partition by customer_id order by customer_id) = 1
)
{%- if logs %}
select coalesce(d.customer_id, a.customer_id) as customer_id, coalesce(d.email, a.email) as email, d.* exclude (customer_id, email)
from details as d
full join active_people as a on a.customer_id = d.customer_id
{%- else %}
select * from details
{%- endif %}
{%- else -%}
select * from active_people
{%- endif %}
