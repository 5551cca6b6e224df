-- Makes campaigns_by_day, campaigns_by_week, campaigns_by_month, campaign_results and channel_results.
-- Leaves out the summaries for the report. It knows the log's four events by name.
--
-- peer: select sum(recipients), sum(unique_opens), sum(unique_clicks), sum(converters) from campaigns_by_week
-- marketkit: select sum(recipients), sum(unique_opens), sum(unique_clicks), sum(converters) from campaigns_by_week
-- peer: select roi, ctr, ctr_lower from campaign_results order by campaign
-- marketkit: select roi, ctr, ctr_lower from campaign_results order by campaign

create table messages as
select occurred_at::date as day, channel, campaign, customer_id, event, value
from read_csv('messages/*.csv', types = {value: 'decimal(18, 2)'});
create table costs as
select date as day, channel, campaign, cost from 'costs/*.csv' left join (select distinct campaign, channel from messages) using (campaign);

-- Unique counts cannot be added up, so each length of period makes its own.
create macro campaigns_by(unit) as table
with events as (
    select date_trunc(unit, day) as period, channel, campaign, event, count(*) as events, count(distinct customer_id) as people, sum(value) as value
    from messages
    group by all
), counts as (
    select period, channel, campaign,
           sum(events) filter (event = 'send') as sends, sum(people) filter (event = 'send') as recipients,
           sum(events) filter (event = 'open') as opens, sum(people) filter (event = 'open') as unique_opens,
           sum(events) filter (event = 'click') as clicks, sum(people) filter (event = 'click') as unique_clicks,
           sum(events) filter (event = 'conversion') as conversions, sum(people) filter (event = 'conversion') as converters,
           sum(value) filter (event = 'conversion') as revenue
    from events
    group by all
)
from counts
full join (select date_trunc(unit, day) as period, channel, campaign, sum(cost) as cost from costs group by all) using (period, channel, campaign);

create macro with_rates(sums) as table
select *, unique_opens / recipients as open_rate, converters / recipients as conversion_rate, unique_clicks / recipients as ctr,
       share_bound(unique_clicks, recipients, -1) as ctr_lower, share_bound(unique_clicks, recipients, 1) as ctr_upper, revenue / cost - 1 as roi,
       (roi + 1) * count_bound(conversions / 2, -1) / (conversions / 2) - 1 as roi_lower,
       (roi + 1) * count_bound(conversions / 2, 1) / (conversions / 2) - 1 as roi_upper
from query_table(sums);

create table result.campaigns_by_day as with sums as (from campaigns_by('day')) from with_rates(sums);
create table result.campaigns_by_week as with sums as (from campaigns_by('week')) from with_rates(sums);
create table result.campaigns_by_month as with sums as (from campaigns_by('month')) from with_rates(sums);
-- One period that holds all dates.
create table totals as select * exclude (period) from campaigns_by('millennium');
create table result.campaign_results as from with_rates(totals);
create table result.channel_results as
with sums as (select channel, sum(columns(* exclude (channel, campaign))) from totals group by channel) from with_rates(sums);
