select channel, campaign,
{%- include "_project/campaign_counts.sql" %}
from campaign_activity
group by channel, campaign
