{%- set has_value = "value" in sources.events -%}
-- Leave out those who have opted out before you send this list anywhere.
with staged as (
  select e.*, s.step, s.is_goal
  from session_events as e
  join funnel_stages as s on s.event = e.event
),
past as (
  select customer_id, count(*) as conversions, max(occurred_at) as last_converted_at{% if has_value %}, sum(value) as value{% endif %}
  from staged
  where is_goal
  group by customer_id
),
unfinished as (
  select e.customer_id, max(e.step) as step, max(e.occurred_at) as last_step_at,
         bool_or(e.identity in ('known', 'stitched')) as is_known,
         coalesce(max(p.conversions), 0) as past_conversions{% if has_value %}, coalesce(max(p.value), 0) as past_value{% endif %}
  from staged as e
  left join past as p on p.customer_id = e.customer_id
  where (p.last_converted_at is null or e.occurred_at > p.last_converted_at)
    and e.identity <> 'shared device'
    and as_of_date() - date(e.occurred_at) < 30
  group by e.customer_id
)
select u.*, f.stage
from unfinished as u
join funnel as f on f.step = u.step
where u.step > 1 or (select count(*) from funnel) = 2
order by {% if has_value %}past_value desc, {% endif %}past_conversions desc, u.step desc, last_step_at desc, customer_id
