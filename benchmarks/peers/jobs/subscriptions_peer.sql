-- Makes customer_mrr, customer_movements, subscribers, mrr_movements, mrr_retention, subscription_cohorts and plan_retention.
-- Leaves out the reasons why a subscription does not count, the advice, and the test for the weakest plan.
--
-- peer: select count(*), sum(arr) from customer_mrr
-- marketkit: select count(*), sum(arr) from customer_mrr
-- peer: select count(*), sum(arr_change) from customer_movements group by movement order by movement
-- marketkit: select count(*), sum(arr_change) from customer_movements group by movement order by movement

-- A year's worth stays exact, where a month's would be rounded.
create table terms as
select customer_id, plan, started_at, ended_at, amount * if("interval" = 'year', 1, 12) as arr
from read_csv('subscriptions/*.csv', types = {amount: 'decimal(14, 2)', ended_at: 'date'});
set variable as_of = (select max(started_at) from terms);
set variable this_month = date_trunc('month', getvariable('as_of'))::date;

-- A subscription counts in each month on whose last day it runs.
create table spans as
select customer_id, plan, arr, date_trunc('month', started_at)::date as first_month,
       if(ended_at <= getvariable('as_of'), date_trunc('month', ended_at), getvariable('this_month') + interval 1 month)::date as end_month
from terms
where arr > 0 and first_month < end_month;

create table result.customer_mrr as
select customer_id, month::date as month, sum(arr) as arr, sum(arr) / 12 as mrr
from (select customer_id, arr, unnest(range(first_month, end_month, interval 1 month)) as month from spans)
group by all;

-- Starts and ends are far fewer than months.
create table result.customer_movements as
with changes as (
    select customer_id, month, sum(change) as arr_change
    from (select customer_id, unnest([first_month, end_month]) as month, unnest([arr, -arr]) as change from spans)
    where month <= getvariable('this_month')
    group by all
    having arr_change <> 0
)
select *, sum(arr_change) over so_far as arr,
       case when row_number() over so_far = 1 then 'new' when arr = arr_change then 'reactivation' when arr = 0 then 'churn'
            when arr_change > 0 then 'expansion' else 'contraction' end as movement
from changes
window so_far as (partition by customer_id order by month);

create table result.subscribers as
select customer_id, min(first_month) as cohort, arg_min(plan, (first_month, -arr, plan)) as first_plan,
       sum(if(end_month > getvariable('this_month'), arr, 0)) / 12 as mrr
from spans
group by customer_id;

create table result.mrr_movements as
select *, sum(new + reactivation + expansion + contraction + churn) over (order by month) as mrr
from (select month, movement, arr_change / 12 as change from customer_movements)
pivot (coalesce(sum(change), 0) for movement in ('new', 'reactivation', 'expansion', 'contraction', 'churn'));

create table result.mrr_retention as
with yearly as (
    select (a.month + interval 1 year)::date as month, sum(least(coalesce(b.arr, 0), a.arr)) / sum(a.arr) as yearly_gross_retention,
           sum(b.arr) / sum(a.arr) as yearly_net_retention
    from customer_mrr as a
    left join customer_mrr as b on b.customer_id = a.customer_id and b.month = (a.month + interval 1 year)::date
    where a.month + interval 1 year <= getvariable('this_month')
    group by all
)
select month, mrr, customers, churned / lag(customers) over months as customer_churn_rate,
       1 + (contraction + churn) / lag(mrr) over months as gross_retention,
       1 + (expansion + contraction + churn) / lag(mrr) over months as net_retention, yearly_gross_retention, yearly_net_retention
from mrr_movements
join (select month, count(*) as customers from customer_mrr group by month) using (month)
join (select month, count_if(movement = 'churn') as churned from customer_movements group by month) using (month)
left join yearly using (month)
window months as (order by month);

create table result.subscription_cohorts as
select *, datediff('month', cohort, month) as age, first(paying) over ages as customers, first(mrr) over ages as first_mrr
from (select cohort, first_plan, month, count(*) as paying, sum(c.mrr) as mrr from customer_mrr as c join subscribers using (customer_id) group by all)
window ages as (partition by cohort, first_plan order by month);

create table result.plan_retention as
select first_plan, age, sum(paying) / sum(customers) as retention, sum(mrr) / sum(first_mrr) as net_retention
from subscription_cohorts
where last_day(month) <= getvariable('as_of')
group by all;
