"""Makes cohorts, customer_cohorts, cohort_curve, new_and_returning, second_purchases and both repeat_by_ tables.

Leaves out margins, the reconciliation, and the tests for the best channel and item. A late refund counts in the month
of its order.

peer: select sum(buyers), sum(revenue) from cohorts
marketkit: select sum(buyers), sum(revenue) from cohorts
peer: select count(*), sum(days_to_second_purchase) from customer_cohorts
marketkit: select count(*), sum(days_to_second_purchase) from customer_cohorts
"""

import duckdb
from cohorts_duckdb import COHORTS, CUSTOMERS, PREPARE

REPEATS = """count(*) as customers, avg(has_repeated::int) as repeat_rate, avg(revenue) as revenue_per_customer,
       share_bound(count_if(has_repeated), customers, -1) as lower,
       share_bound(count_if(has_repeated), customers, 1) as upper"""
JOB = f"""
create table order_lines as
select customer_id, order_id, ordered_at, item_id, channel, amount
from read_csv('orders/*.csv', types = {{amount: 'decimal(18, 2)'}})
where customer_id is not null;
{PREPARE};
set variable as_of = (select max(day) from order_totals);

create table result.cohorts as
select *, first(buyers) over to_date as customers, buyers / customers as retention,
       sum(revenue) over to_date / customers as revenue_per_customer_to_date,
       (cohort + to_months(age::int))::date as period
from ({COHORTS})
window to_date as (partition by cohort order by age);

create table result.cohort_curve as
select age, sum(buyers) / sum(customers) as retention,
       sum(sum(revenue) / sum(customers)) over (order by age) as revenue_per_customer
from cohorts
where last_day(period) <= getvariable('as_of')
group by age;

create table result.new_and_returning as
select period, sum(revenue) filter (age = 0) as new_revenue, sum(revenue) filter (age > 0) as returning_revenue
from cohorts
group by period;

create table early as
select customer_id, first_day, sum(amount) as revenue,
       arg_max(channel, amount) filter (ordered_at::date = first_day) as first_channel,
       list_distinct(list(item_id) filter (ordered_at::date = first_day)) as first_items
from order_lines join firsts using (customer_id)
where ordered_at::date between first_day and first_day + 90
group by all;

create table result.customer_cohorts as
select c.*, first_day, first_channel from ({CUSTOMERS}) as c join early using (customer_id);

-- Kaplan-Meier, since recent customers have had less time to return.
create table result.second_purchases as
select days, waiting, 1 - product(1 - returns / waiting) over (order by days) as repeat_rate
from (
    select coalesce(days_to_second_purchase, getvariable('as_of') - first_day) as days,
           count(days_to_second_purchase) as returns, sum(count(*)) over (order by days desc) as waiting
    from customer_cohorts
    group by days
);

create view seen_90_days as
select early.*, coalesce(days_to_second_purchase <= 90, false) as has_repeated
from early join customer_cohorts using (customer_id)
where early.first_day + 90 <= getvariable('as_of');
create table result.repeat_by_first_channel as select first_channel, {REPEATS} from seen_90_days group by 1;
create table result.repeat_by_first_item as
select item_id, {REPEATS} from (select *, unnest(first_items) as item_id from seen_90_days) group by 1
"""


def main() -> None:
    duckdb.execute(JOB)
