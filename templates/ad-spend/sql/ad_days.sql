with days as (
  select p.period_start as day, p.platform, s.end_day, sum(p.spend) as spend, sum(p.conversions) as conversions, sum(p.revenue) as revenue,
         -- What reports no conversions or no revenue stays out of the ratio that needs them.
         sum(if(p.conversions is null, null, p.spend)) as spend_with_conversions,
         sum(if(p.revenue is null, null, p.spend)) as spend_with_revenue
  from ad_performance as p
  join ad_spans as s on s.platform = p.platform and coalesce(s.account, '') = coalesce(p.account, '')
  where p.period_start = p.period_end and p.period_start <= s.end_day and not s.ends_early
  group by 1, 2, 3
)
select * exclude (end_day),
       -- Where an export starts late, there is no whole period to compare with.
       if(end_day - day >= 28 and (select count(*) from ad_spans where starts_late and not ends_early) > 0, null, day) as compared_day
from days
order by day, platform
