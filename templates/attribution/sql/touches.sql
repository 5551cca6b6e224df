{%- from "_project/event_log.sql" import fields, name, is_refund, log -%}
{%- if "session_id" in fields and log == "identified_events" -%}
-- A session is one touch: at its start, with the tags of its first event that has a medium or a click id, or else a source.
select min(occurred_at) over session as touched_at,
       coalesce(min(if(identity = 'known', customer_id, null)) over session, customer_id) as customer_id,
       * exclude (occurred_at, customer_id)
from identified_events
where not {{ is_refund }}
window session as (partition by anonymous_id, coalesce(session_id, strftime(occurred_at, '%Y-%m-%d')))
qualify row_number() over (
  partition by anonymous_id, coalesce(session_id, strftime(occurred_at, '%Y-%m-%d'))
  order by coalesce({{ ["medium", "gclid", "dclid", "ttclid"] | select("in", fields) | join(", ") }}, null) is null, {{ "source is null, " if "source" in fields else "" }}occurred_at
) = 1
{%- else -%}
select occurred_at as touched_at, * exclude (occurred_at)
from {{ log }}
{% if name or "value" in fields -%}
-- A refund is no touch.
where {% if "value" in fields %}coalesce(value, 0) >= 0{% endif %}{% if name and "value" in fields %} and {% endif %}{% if name %}not coalesce({{ is_refund }}, false){% endif %}
{%- endif %}
{%- endif %}
