{%- macro counts(given) -%}
{% for name in ["sends", "recipients", "opens", "unique_opens", "clicks", "unique_clicks", "conversions", "converters", "revenue", "cost"] -%}
{{ ",\n         " if loop.index0 % 2 == 0 else ", " }}cast({{ given[name] | default("null") }} as decimal(38, 6)) as {{ name }}
{%- endfor %}
{%- endmacro -%}
