select s.event, s.session_count, coalesce(x.exits, 0) as exits, coalesce(x.exits, 0) / s.session_count as exit_rate
from (select event, sum(session_count) as session_count from event_sessions group by event) as s
left join (
  select last_event, count(*) as exits from session_campaigns where conversions = 0 group by last_event
) as x on x.last_event = s.event
order by exits desc, s.event
