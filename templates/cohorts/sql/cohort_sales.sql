{%- from "_project/cohort_terms.sql" import unit -%}
with sales as (
  select customer_id, ordered_at, amount, amount > 0 as is_purchase, amount < 0 as is_refund from order_totals
  {%- if "order_id" in sources.orders %}
  -- A refund that has its order's id moves from the order's date to its own.
  union all select customer_id, ordered_at, -amount, false, false from late_refunds
  union all select customer_id, refunded_at, amount, false, false from late_refunds
  {%- endif %}
)
select cohort, date_trunc('{{ unit }}', ordered_at) as period,
       count(distinct customer_number) filter (where is_purchase) as buyers, count_if(is_refund) as refunds, sum(amount) as revenue
from sales
left join first_purchases using (customer_id)
group by 1, 2
