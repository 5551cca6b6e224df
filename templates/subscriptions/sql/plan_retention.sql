select first_plan, age, sum(customers) as customers, sum(paying) as paying,
       sum(paying) / sum(customers) as retention, sum(mrr) / sum(first_mrr) as net_retention
from subscription_cohorts
where is_complete
group by first_plan, age
order by first_plan, age
