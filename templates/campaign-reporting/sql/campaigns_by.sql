with counted as (
select if(date_trunc($item, first_day) = date_trunc($item, last_day), date_trunc($item, first_day), null) as period, channel, campaign,
{%- include "_project/campaign_counts.sql" %}
from campaign_activity
group by 1, 2, 3
)
select *, unique_opens / recipients as open_rate, unique_clicks / recipients as ctr, converters / recipients as conversion_rate, (revenue - cost) / cost as roi
from counted
order by period, channel, campaign
