-- Unique users are counted afresh for each month: daily counts cannot be added up.
select date_trunc('month', day) as month, country, count(distinct user_id) as users
from daily_visits
group by 1, 2
