select strftime(cohort, '%b %Y') as cohort_name, age, sum(paying) as paying, sum(customers) as customers
from subscription_cohorts
where is_complete and age in (1, 2, 3, 4, 5, 6, 9, 12)
group by cohort, age
qualify dense_rank() over (order by cohort desc) <= 12
order by cohort, age
