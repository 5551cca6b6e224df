{%- set has_value = "value" in sources.events -%}
-- Leave out those who have opted out before you send this list anywhere.
select u.*, f.stage
from unfinished_journeys as u
join funnel as f on f.step = u.step
where u.step > 1 or (select count(*) from funnel) = 2
order by {% if has_value %}past_value desc, {% endif %}past_conversions desc, u.step desc, last_step_at desc, customer_id
