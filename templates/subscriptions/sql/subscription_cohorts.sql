{%- from "_project/subscription_terms.sql" import has_plans -%}
{%- set by = "cohort, first_plan" if has_plans else "cohort" -%}
with cells as (
  select {{ by }}, month, count(*) as paying, sum(c.mrr) as mrr
  from customer_mrr as c
  join subscribers using (customer_id)
  group by all
), starts as (
  select {{ by }}, paying as customers, mrr as first_mrr from cells where month = cohort
)
select {{ by }}, datediff('month', cohort, month) as age, customers, coalesce(paying, 0) as paying, first_mrr, coalesce(mrr, 0) as mrr, is_complete
from starts
cross join mrr_months
left join cells using ({{ by }}, month)
where month >= cohort
order by {{ by }}, age
