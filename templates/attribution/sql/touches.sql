{%- set fields = sources.events -%}
{%- set name = "event" if "event" in fields else "kind" if "kind" in fields else "" -%}
select occurred_at as touched_at, * exclude (occurred_at)
from events
{% if "value" in fields -%}
-- A refund is no touch.
where coalesce(value, 0) >= 0{% if name %} and lower({{ name }}) is distinct from 'refund'{% endif %}
{%- endif %}
