{%- set fields = sources.events -%}
{%- set offers = (["o.offer"] if "offer" in fields else []) + (["c.offer"] if "campaigns" in sources else []) -%}
select s.customer_id, s.session_number, s.started_at, s.ended_at, s.event_count, s.last_event,
       coalesce(s.channel, '{{ "Direct" if "source" in fields and "medium" in fields else "(no channel)" }}') as channel, s.campaign,
{%- if offers %} {{ offers[0] if offers | length == 1 else "coalesce(o.offer, c.offer)" }} as offer,{% endif %}
       o.conversions{% if "value" in fields %}, o.value{% endif %}
from sessions as s
join (
  select e.customer_id, e.session_number, count(g.event) as conversions
{%- if "value" in fields %}, coalesce(sum(e.value) filter (where g.event is not null), 0) as value{% endif %}
{%- if "offer" in fields %}, min(e.offer) as offer{% endif %}
  from session_events as e
  left join (select event from funnel_stages where is_goal) as g on g.event = e.event
  group by 1, 2
) as o on o.customer_id = s.customer_id and o.session_number = s.session_number
{% if "campaigns" in sources -%}
left join campaign_offers as c on c.name = lower(s.campaign)
{%- endif %}
