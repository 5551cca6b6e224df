with days as (
  select period as day, channel, sum(revenue) as revenue, sum(conversions) as conversions, sum(clicks) as clicks
  from campaigns_by_day
  where period is not null
  group by 1, 2
){% if "ads" in sources %},
-- Ads run every day, so an export that ends early would look like a fall.
spans as (
  select platform, max(period_end) as last_day from ad_performance where period_start = period_end group by platform
),
-- The days end with the export that ends first. One that is two weeks or more behind is left out, if it reaches the last two periods.
shared as (
  select coalesce(min(last_day), (select max(day) from days)) as end_day from spans where (select max(day) from days) - last_day < 14
){% endif %}
select * from days
{%- if "ads" in sources %}
where day <= (select end_day from shared)
  and channel not in (select platform from spans cross join shared where end_day - last_day between 1 and 55)
{%- endif %}
order by day, channel
