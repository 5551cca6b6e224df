{%- from "_project/cohort_terms.sql" import unit -%}
select customer_id, order_id, ordered_at as first_purchase_at, date(ordered_at) as first_day, date_trunc('{{ unit }}', ordered_at) as cohort
from order_sequence
where purchase_number = 1
