{%- set has_value = "value" in sources.events -%}
with staged as (
  select e.customer_id, e.occurred_at, e.identity,{{ " e.value," if has_value else "" }} s.step, s.is_goal
  from session_events as e
  join funnel_stages as s on s.event = e.event
),
past as (
  select customer_id, count(*) as conversions, max(occurred_at) as last_converted_at{% if has_value %}, sum(value) as value{% endif %}
  from staged
  where is_goal
  group by customer_id
)
select e.customer_id, max(e.step) as step, max(e.occurred_at) as last_step_at,
       bool_or(e.identity in ('known', 'stitched')) as is_known,
       coalesce(max(p.conversions), 0) as past_conversions{% if has_value %}, coalesce(max(p.value), 0) as past_value{% endif %}
from staged as e
left join past as p on p.customer_id = e.customer_id
where (p.last_converted_at is null or e.occurred_at > p.last_converted_at)
  and e.identity <> 'shared device'
  and as_of_date() - date(e.occurred_at) < 30
group by e.customer_id
