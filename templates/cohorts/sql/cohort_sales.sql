{%- from "_project/cohort_terms.sql" import unit -%}
with sales as (
  -- A buyer counts once in a {{ unit }}, with their first purchase in it.
  select first_purchase_at, ordered_at, amount, amount < 0 as is_refund,
         amount > 0 and date_trunc('{{ unit }}', previous_purchase_at) is distinct from date_trunc('{{ unit }}', ordered_at) as is_buyer
  from order_sequence
  {%- if "order_id" in sources.orders %}
  -- A refund that has its order's id moves from the order's date to its own.
  union all select first_purchase_at, ordered_at, -amount, false, false from late_refunds
  union all select first_purchase_at, refunded_at, amount, false, false from late_refunds
  {%- endif %}
)
select date_trunc('{{ unit }}', first_purchase_at) as cohort, date_trunc('{{ unit }}', ordered_at) as period,
       count_if(is_buyer) as buyers, count_if(is_refund) as refunds, sum(amount) as revenue
from sales
group by 1, 2
