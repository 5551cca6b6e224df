select concat(p.name, if(includes_earlier, '*', '')) as cohort_name, age, retention, buyers, customers
from cohorts as c
join cohort_periods as p on p.period = c.cohort
where c.is_complete and age between 1 and 12
qualify dense_rank() over (order by cohort desc) <= 12
order by cohort, age
