{%- from "_project/cohort_terms.sql" import unit -%}
with cells as (
  select c.cohort, p.period, c.buyers as customers, coalesce(s.buyers, 0) as buyers, coalesce(s.revenue, 0) as revenue, p.is_complete
  from cohort_sales as c
  cross join cohort_periods as p
  left join cohort_sales as s on s.cohort = c.cohort and s.period = p.period
  where c.period = c.cohort and p.period >= c.cohort
)
select cohort, datediff('{{ unit }}', cohort, period) as age, buyers, revenue, is_complete,
       period, customers, buyers / customers as retention,
       sum(revenue) over (partition by cohort order by period) / customers as revenue_per_customer_to_date,
       cohort = min(cohort) over () as includes_earlier
from cells
order by cohort, age
