{%- from "_project/cohort_terms.sql" import has_margin -%}
-- Each age adds the mean of the cohorts that have completed it.
with ages as (
  select c.age, count(*) as cohorts, sum(customers) as customers, sum(buyers) as buyers, sum(c.revenue) as revenue{{ ", sum(coalesce(margin, 0)) as margin" if has_margin else "" }}
  from cohorts as c
  join cohort_periods as p on p.period = c.cohort
  {%- if has_margin %}
  left join (select cohort, age, sum(margin) as margin from cohort_earnings group by 1, 2) as m on m.cohort = c.cohort and m.age = c.age
  {%- endif %}
  where c.is_complete and p.is_averaged
  group by c.age
)
select age, cohorts, customers, buyers / customers as retention,
       sum(revenue / customers) over (order by age) as revenue_per_customer
       {%- if has_margin %},
       sum(margin / customers) over (order by age) as margin_per_customer
       {%- endif %}
from ages
order by age
