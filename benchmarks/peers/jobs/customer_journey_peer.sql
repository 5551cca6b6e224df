-- Makes session_events, sessions, funnel, journey_days, channel_engagement, session_flow, common_paths, drop_off,
-- retargeting and retention. Leaves out time_in_stage and its curves.
--
-- peer: select people from funnel order by step
-- marketkit: select people from funnel order by step
-- peer: select (select count(*) from sessions), (select sum(active) from retention), (select count(*) from retargeting)
-- marketkit: select (select count(*) from sessions), (select sum(active) from retention), (select count(*) from retargeting)

create table events as
select occurred_at, anonymous_id, customer_id, event, channel_of(medium) as channel, campaign, value
from read_csv('events/*.csv', types = {value: 'decimal(18, 2)'});
set variable as_of = (select max(occurred_at)::date from events);

-- A device that two customers share merges nobody.
create view person_events as
select coalesce(customer_id, if(not is_shared, owner, null), 'anon:' || anonymous_id) as customer_id,
       customer_id is null and coalesce(is_shared, false) as is_shared, occurred_at, event, channel, campaign, value
from events
left join (
    select anonymous_id, min(customer_id) as owner, owner <> max(customer_id) as is_shared
    from events where customer_id is not null group by anonymous_id
) using (anonymous_id);

create table result.session_events as
select *, list_position(['view_item', 'add_to_cart', 'begin_checkout', 'purchase'], event) as step from in_sessions(person_events);

-- Sorting each short list is faster than an ordered aggregate.
create table result.sessions as
select customer_id, session_number, min(occurred_at) as started_at, max(occurred_at) as ended_at, count(*) as event_count,
       list_transform(list_sort(list({position: position, event: event})), lambda own: own.event) as events,
       coalesce(arg_min(channel, position), 'Direct') as channel, arg_min(campaign, position) as campaign,
       bool_or(event = 'purchase') as converted, sum(value) filter (event = 'purchase') as value
from session_events
group by customer_id, session_number;

-- Every first stage starts an attempt, and a person counts by the one that got furthest.
create macro stage(number) as table select customer_id, occurred_at as reached from session_events where step = number;
create table result.funnel as
with attempts as (
    select a.customer_id, a.reached + interval 30 days as deadline,
           case when d.reached <= deadline then 4 when c.reached <= deadline then 3 when b.reached <= deadline then 2 else 1 end as step
    from stage(1) as a
    asof left join stage(2) as b on b.customer_id = a.customer_id and b.reached >= a.reached
    asof left join stage(3) as c on c.customer_id = a.customer_id and c.reached >= b.reached
    asof left join stage(4) as d on d.customer_id = a.customer_id and d.reached >= c.reached
)
select step, count(*) as stopped, sum(count(*)) over (order by step desc) as people
from (select max(step) as step from attempts group by customer_id)
group by step;

create table result.journey_days as
select started_at::date as day, channel, count(*) as sessions, count_if(converted) as converted, sum(value) as value from sessions group by all;

create table result.channel_engagement as
select channel, count(*) as session_count, count(distinct customer_id) as people, avg(event_count) as mean_events,
       median(epoch(ended_at - started_at) / 60) as median_minutes, avg((event_count = 1)::int) as bounce_rate,
       avg(converted::int) as conversion_rate, sum(value) as value
from sessions
group by channel;

create table result.session_flow as
select step, events[step] as event, events[step + 1] as next_event, count(*) as session_count
from (select events, unnest(generate_series(1, least(event_count, 5))) as step from sessions)
group by all;

create table result.common_paths as
select array_to_string(list_filter(events, lambda event, place: place = 1 or event <> events[place - 1])[:4], ' > ') as path,
       sum(sessions) as session_count, sum(conversions) / sum(sessions) as conversion_rate
from (select events, count(*) as sessions, count_if(converted) as conversions from sessions group by events)
group by all;

create table result.drop_off as
select event, count(*) as session_count, count_if(event = last_event and not converted) as exits, exits / session_count as exit_rate
from (select unnest(list_distinct(events)) as event, events[-1] as last_event, converted from sessions)
group by event;

create table result.retargeting as
select customer_id, max(step) as step, max(occurred_at) as last_step_at, max(past_value) as past_value
from session_events
left join (select customer_id, max(occurred_at) as bought_at, sum(value) as past_value from session_events where step = 4 group by all) using (customer_id)
where step > 1 and not is_shared and getvariable('as_of') - occurred_at::date < 30 and (bought_at is null or occurred_at > bought_at)
group by customer_id;

create table result.retention as
select cohort, datediff('day', cohort, week) // 7 as period, count(*) as active, active / max(active) over (partition by cohort) as active_share
from (
    select week, min(week) over (partition by customer_id) as cohort
    from (select distinct customer_id, date_trunc('week', occurred_at) as week from session_events)
)
group by cohort, period;
