with spans as (
  select platform, account, min(period_start) as first_day, max(period_end) as last_day
  from ad_performance
  where period_start = period_end
  group by platform, account
),
-- The figures end with the export that ends first, unless that is two weeks or more behind.
shared as (
  select min(last_day) as end_day from spans where (select max(last_day) from spans) - last_day < 14
)
select platform, account, platform || coalesce(', ' || account, '') as export, first_day, last_day, end_day,
       -- Either would look like a change between the last two periods of 28 days.
       end_day - last_day between 1 and 55 as ends_early,
       end_day - first_day < 55 and first_day > (select min(first_day) from spans) as starts_late
from spans
cross join shared
