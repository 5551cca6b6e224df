{%- set fields = sources.events -%}
{%- set column = "event" if "event" in fields else "kind" if "kind" in fields else "" -%}
{%- set name = "replace(lower(" ~ column ~ "), ' ', '_')" if column else "" -%}
{%- set is_refund = name ~ " in ('refund', 'order_refunded')" if name else "" -%}
{%- set log = "identified_events" if "anonymous_id" in fields and "customer_id" in fields else "events" -%}
select occurred_at as touched_at, * exclude (occurred_at)
from {{ log }}
{% if name or "value" in fields -%}
-- A refund is no touch.
where {% if "value" in fields %}coalesce(value, 0) >= 0{% endif %}{% if name and "value" in fields %} and {% endif %}{% if name %}not coalesce({{ is_refund }}, false){% endif %}
{%- endif %}
