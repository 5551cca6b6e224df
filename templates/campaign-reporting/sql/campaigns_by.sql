select * exclude (unit), unique_opens / recipients as open_rate, unique_clicks / recipients as ctr, converters / recipients as conversion_rate, (revenue - cost) / cost as roi
from campaign_periods
where unit = $item
order by period, channel, campaign
