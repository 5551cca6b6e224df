{%- for unit in ["day", "week", "month"] -%}
{{ "" if loop.first else "\nunion all\n" }}select '{{ unit }}' as unit, if(date_trunc('{{ unit }}', first_day) = date_trunc('{{ unit }}', last_day), date_trunc('{{ unit }}', first_day), null) as period, channel, campaign,
{%- include "_project/campaign_counts.sql" %}
from campaign_activity
group by 2, 3, 4
{%- endfor %}
