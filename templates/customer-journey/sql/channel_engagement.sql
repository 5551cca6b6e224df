select channel,
       count(*) as session_count,
       count(distinct customer_id) as people,
       avg(event_count) as mean_events,
       median(datediff('second', started_at, ended_at) / 60) as median_minutes,
       avg(event_count = 1) as bounce_rate,
       avg(conversions > 0) as conversion_rate
{%- if "value" in sources.events %},
       sum(value) as value
{%- endif %}
from session_campaigns
group by channel
order by session_count desc, channel
