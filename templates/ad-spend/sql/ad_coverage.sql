select platform || coalesce(', ' || account, '') as account,
       min(period_start) as first_day, max(period_end) as last_day,
       case when period_start is null then 'no dates' when period_start = period_end then 'day' else 'longer periods' end as rows_by,
       if(names_campaign, 'campaigns', 'no campaigns; ad sets or ads stand in') as names,
       coalesce(time_zone, 'not stated') as time_zone, original_currency as currency
from ad_performance
group by 1, 4, 5, 6, 7
order by 1, 2, 4, 5, 6, 7
