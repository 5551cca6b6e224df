{%- from "_project/cohort_terms.sql" import unit -%}
-- Counting and grouping by a number is much faster than by an id, which is text.
select customer_id, first_purchase_at, date(first_purchase_at) as first_day, date_trunc('{{ unit }}', first_purchase_at) as cohort,
       row_number() over (order by first_purchase_at) as customer_number
from (
  select customer_id, min(ordered_at) as first_purchase_at
  from order_totals
  where amount > 0
  group by customer_id
)
