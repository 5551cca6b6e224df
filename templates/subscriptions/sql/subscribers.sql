{%- from "_project/subscription_terms.sql" import has_plans -%}
with customers as (
  select customer_id, min(month) as cohort, max(month) as last_month,
         coalesce(sum(mrr) filter (where month = date_trunc('month', as_of_date())), 0) as mrr
  from customer_mrr
  group by customer_id
)
{%- if has_plans %}
select c.*, plan as first_plan
from customers as c
join subscription_terms as s on s.customer_id = c.customer_id
-- The largest of those that ran at the end of their first month.
where outcome = 'counted' and date_trunc('month', paid_from) <= cohort and (ended_on is null or ended_on > least(last_day(cohort), as_of_date()))
qualify row_number() over (partition by c.customer_id order by yearly_amount desc, plan) = 1
{%- else %}
select * from customers
{%- endif %}
