-- The seven days before count only if the data covers them all.
select if(day > (select dateadd('day', -7, max(day)) from daily_visits), 'Last 7 days', 'the 7 days before') as period,
       count(distinct user_id) as users, count(*) as visit_count, count(distinct country) as countries
from daily_visits
where day > (select dateadd('day', if(max(day) - min(day) >= 13, -14, -7), max(day)) from daily_visits)
group by 1
order by max(day)
