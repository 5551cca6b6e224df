{%- from "_project/prepared.toml" import orders -%}
-- Where every order is one line, there is nothing to look for, and no order is read.
{% set has_lines = "(select count(*) from order_totals) + (select count(*) from " ~ orders ~ " where customer_id is null) < (select count(*) from " ~ orders ~ ")" -%}
with refunds as (
  select customer_id, order_id, ordered_at as refunded_at, amount from {{ orders }}
  where amount < 0 and {{ has_lines }}
), dated as (
  select customer_id, order_id, ordered_at, first_purchase_at from order_sequence
  where {{ has_lines }}
)
select customer_id, order_id, ordered_at, refunded_at, amount, first_purchase_at
from refunds
join dated using (customer_id, order_id)
where refunded_at > ordered_at
