-- time_filter() keeps the rows of the day that is being run.
select interval_date() as day,
       interval_date('%A') as weekday,
       count(*) as visit_count,
       count(distinct user_id) as users
from visits
where time_filter()
