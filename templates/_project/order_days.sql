{%- from "_project/prepared.toml" import orders -%}
{%- set has_discounts = "discount" in sources.orders -%}
{%- set id = "order_id" if "order_id" in sources.orders else "" -%}
-- An order is added up within its day, so that a later line cannot change what was known before.
select customer_id, day, sum(purchases) as purchases, if(sum(purchases) > 0, 1, 0) as purchase_days, sum(spend) as spend, sum(if(spend < 0, 1, 0)) as refunds
       {%- if has_discounts %},
       sum(least(discounts, purchases)) as discounted_purchases, sum(if(discounts > 0 and purchases > 0, spend, 0)) as discounted_spend
       {%- endif %}
from (
  select customer_id, date(ordered_at) as day, sum(amount) as spend,
         {{ "if(order_id is null, sum(if(amount > 0, 1, 0)), if(sum(amount) > 0, 1, 0))" if id else "sum(if(amount > 0, 1, 0))" }} as purchases
         {%- if has_discounts %},
         -- Anything but a zero or a no is a discount: an amount, a rate, a yes or a code.
         sum(if(regexp_like(lower(coalesce(discount, '0')), '^(([a-z]{3} )?[^0-9a-z]*(0[^1-9a-z]*([a-z]{3})?)?|no|n|false|f|none|null|na|n/a)$'), 0, 1)) as discounts
         {%- endif %}
  from {{ orders }}
  where customer_id is not null
  group by customer_id, date(ordered_at){{ ", order_id" if id else "" }}
)
group by customer_id, day
