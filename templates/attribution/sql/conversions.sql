{%- set fields = sources.events -%}
{%- set name = "event" if "event" in fields else "kind" if "kind" in fields else "" -%}
{%- set is_refund = name and "value" in fields -%}
select customer_id, occurred_at as converted_at
{%- if "conversion_id" in fields %}, conversion_id{% endif %}
{%- if is_refund %}, if(lower({{ name }}) = 'refund', -abs(value), value) as value{% elif "value" in fields %}, value{% endif %}
from events
where {% if "conversion" in fields %}conversion{% else %}lower({{ name }}) in ({% for event in plain.conversion_events %}'{{ event | lower | replace("'", "''") }}'{{ "" if loop.last else ", " }}{% endfor %}){% endif %}
{%- if is_refund %} or (lower({{ name }}) = 'refund' and value <> 0){% endif %}
{%- if "conversion" in fields and "value" in fields %} or value < 0{% endif %}
