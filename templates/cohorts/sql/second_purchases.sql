-- Kaplan-Meier: those who have not bought again count for as many days as they have been seen. The 95% interval is Greenwood's.
with waits as (
  select coalesce(days_to_second_purchase, (select max(last_day) from cohort_periods) - first_purchase_on) as days,
         count(*) as customers, count(days_to_second_purchase) as second_purchases
  from customer_cohorts
  where cohort in (select period from cohort_periods where is_averaged)
  group by 1
), risks as (
  select days, second_purchases, sum(customers) over (order by days desc) as waiting from waits
), curve as (
  select *, if(second_purchases = waiting, 0, exp(sum(ln(nullif(1 - second_purchases / waiting, 0))) over (order by days))) as still_waiting,
         exp(1.96 * sqrt(sum(second_purchases / waiting / nullif(waiting - second_purchases, 0)) over (order by days))) as factor
  from risks
)
select days, waiting, second_purchases, 1 - still_waiting as repeat_rate,
       if(still_waiting > 0, greatest(1 - still_waiting * factor, 0), null) as lower, 1 - nullif(still_waiting, 0) / factor as upper
from curve
order by days
