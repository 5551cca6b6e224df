-- The window includes its start and excludes its end, however often the job runs.
select interval_end() as window_end, count(*) as views, count(distinct user_id) as users
from pageviews
where time_filter(viewed_at, interval '60 minutes')
