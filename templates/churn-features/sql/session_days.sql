select customer_id, day, sum(events) as events, sum(sessions) as sessions, sum(views) as views, sum(seconds) as seconds
from (
  select customer_id, date(occurred_at) as day, count(*) as events, sum(if(event_number = 1, 1, 0)) as sessions,
         sum(if(regexp_like(lower(event), 'view|^/|^http'), 1, 0)) as views,
         datediff('second', min(occurred_at), max(occurred_at)) as seconds
  from customer_sessions
  group by customer_id, date(occurred_at), session_number
)
group by customer_id, day
