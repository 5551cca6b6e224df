{%- from "_project/prepared.toml" import orders -%}
{%- set people = "recipients" if "converted" in sources.recipients or "revenue" in sources.recipients else "recipient_outcomes" -%}
with earlier as (
  select p.customer_id, p.assigned_at, sum(if(o.amount > 0, 1, 0)) as purchases, sum(o.amount) as revenue
  from (select distinct customer_id, assigned_at from {{ people }}) as p
  join {{ orders }} as o on o.customer_id = p.customer_id
  -- An order of that day without a time may have followed.
  where o.ordered_at < date_trunc('day', p.assigned_at) and o.ordered_at >= p.assigned_at - interval '90 days'
  group by 1, 2
)
select p.*, coalesce(e.purchases, 0) as purchases_before, coalesce(e.revenue, 0) as revenue_before
from {{ people }} as p
left join earlier as e on e.customer_id = p.customer_id and e.assigned_at = p.assigned_at
