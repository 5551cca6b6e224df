{%- from "_project/prepared.toml" import orders -%}
{%- set tags = ["campaign", "variant", "holdout"] | select("in", sources.recipients) | list -%}
with people as (
  select customer_id, {{ tags | join(", ") }}, min(assigned_at) as assigned_at
  {%- for flag in ["opened", "visited"] if flag in sources.recipients %}, bool_or({{ flag }}) as {{ flag }}{% endfor %}
  from recipients
  where customer_id is not null
  group by all
),
bought as (
  select p.customer_id, p.assigned_at, bool_or(o.amount > 0) as converted, sum(o.amount) as revenue
  from (select distinct customer_id, assigned_at from people) as p
  join {{ orders }} as o on o.customer_id = p.customer_id
  -- An order without a time counts on the day of assignment too, in both groups alike.
  where (o.ordered_at >= p.assigned_at or o.ordered_at = date_trunc('day', p.assigned_at))
    and o.ordered_at < p.assigned_at + {{ plain.outcome_window | interval }}
  group by 1, 2
)
select p.*, coalesce(b.converted, false) as converted, coalesce(b.revenue, 0) as revenue
from people as p
left join bought as b on b.customer_id = p.customer_id and b.assigned_at = p.assigned_at
