with days as (
  select period as day, channel, sum(revenue) as revenue, sum(conversions) as conversions, sum(clicks) as clicks
  from campaigns_by_day
  where period is not null
  group by 1, 2
){% if "ads" in sources %},
-- Ads run every day, so an export that ends early would look like a fall.
spans as (
  select platform, min(period_start) as first_day, max(period_end) as last_day from ad_performance where period_start = period_end group by platform
),
-- The days end with the export that ends first. One that is two weeks or more behind is left out, if it reaches the last two periods.
shared as (
  select coalesce(min(last_day), (select max(day) from days)) as end_day from spans where (select max(day) from days) - last_day < 14
),
-- One that starts late would look like a rise, so then there is no period to compare with.
late as (
  select platform from spans cross join shared
  where end_day - first_day < 55 and first_day > (select min(day) from days) and last_day >= end_day
){% endif %}
select *, {% if "ads" in sources %}if((select end_day from shared) - day >= 28 and (select count(*) from late) > 0, null, day){% else %}day{% endif %} as compared_day
from days
{%- if "ads" in sources %}
where day <= (select end_day from shared)
  and channel not in (select platform from spans cross join shared where end_day - last_day between 1 and 55)
{%- endif %}
order by day, channel
