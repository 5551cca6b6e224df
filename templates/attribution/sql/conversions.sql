{%- set fields = sources.events -%}
{%- set column = "event" if "event" in fields else "kind" if "kind" in fields else "" -%}
{%- set name = "replace(lower(" ~ column ~ "), ' ', '_')" if column else "" -%}
{%- set is_refund = name ~ " in ('refund', 'order_refunded')" if name else "" -%}
{%- set log = "identified_events" if "anonymous_id" in fields and "customer_id" in fields else "events" -%}
select customer_id, occurred_at as converted_at
{%- if "conversion_id" in fields %}, conversion_id{% endif %}
{%- if "value" in fields %}, value{% endif %}
{%- if name %},
       if({{ is_refund }}, 'refund', null) as status{% endif %}
from {{ log }}
where {% if "conversion" in fields %}conversion{% else %}{{ name }} in ({% for event in plain.conversion_events %}'{{ event | lower | replace(" ", "_") | replace("'", "''") }}'{{ "" if loop.last else ", " }}{% endfor %}){% endif %}
{%- if name %}
   or {{ is_refund }}
{%- elif "value" in fields %} or value < 0{% endif %}
