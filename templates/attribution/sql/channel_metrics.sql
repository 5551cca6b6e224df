select r.channel, round(r.journeys) as journeys, round(r.converted) as converted, r.conversion_rate
{%- if "paths" not in sources %}, t.median_days_to_convert{% endif %}
from channel_reach as r
{% if "paths" not in sources -%}
left join (
  select channel, median(datediff('second', touched_at, converted_at) / 86400) as median_days_to_convert
  from conversion_touches
  where position > 0 and conversion_count > 0
  group by channel
) as t on t.channel = r.channel
{% endif -%}
order by r.converted desc, r.channel
