-- Up to a year, and only as far as thirty customers are still waiting.
with seen as (select * from second_purchases where days <= 365 and waiting >= 30)
select min(days) as days, (select max(days) from seen) as seen_days
from seen
where repeat_rate >= (select max(repeat_rate) / 2 from seen)
having (select sum(second_purchases) from seen) >= 30
