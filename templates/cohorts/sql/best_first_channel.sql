{%- from "_project/standout.sql" import standout -%}
{{ standout("select first_channel as name, customers, repeaters as kept from repeat_by_first_channel where first_channel <> '(unknown)'", 1) }}
