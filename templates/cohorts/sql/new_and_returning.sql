select p.period, p.name, p.is_complete, p.is_first,
       sum(if(age = 0, buyers, 0)) as new_customers, sum(if(age > 0, buyers, 0)) as returning_customers,
       sum(if(age = 0, revenue, 0)) as new_revenue, sum(if(age > 0, revenue, 0)) as returning_revenue, sum(revenue) as revenue
from cohorts as c
join cohort_periods as p on p.period = c.period
group by all
order by 1
