{%- from "_project/event_log.sql" import fields, name, is_refund, log -%}
select customer_id, occurred_at as converted_at
{%- if "conversion_id" in fields %}, conversion_id{% endif %}
{%- if "value" in fields %}, value{% endif %}
{%- if "rates" in sources and "currency" in fields %}, currency{% endif %}
{%- if name %},
       if({{ is_refund }}, 'refund', null) as status{% endif %}
from {{ log }}
where {% if "conversion" in fields %}conversion{% else %}{{ name }} in ({% for event in plain.conversion_events %}'{{ event | lower | replace(" ", "_") | replace("'", "''") }}'{{ "" if loop.last else ", " }}{% endfor %}){% endif %}
{%- if name %}
   or {{ is_refund }}
{%- elif "value" in fields %} or value < 0{% endif %}
