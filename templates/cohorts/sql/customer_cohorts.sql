{%- from "_project/cohort_terms.sql" import has_channels -%}
-- A second order on the day of the first is seldom a return, so it takes a later day.
with seconds as (
  select customer_id, ordered_at as second_purchase_at
  from order_sequence
  where amount > 0 and date(previous_purchase_at) = date(first_purchase_at) and date(ordered_at) > date(first_purchase_at)
)
select customer_id, cohort, first_day as first_purchase_on,{{ " coalesce(first_channel, '(unknown)') as first_channel," if has_channels else "" }}
       date(second_purchase_at) - first_day as days_to_second_purchase
from first_purchases
left join seconds using (customer_id)
{%- if has_channels %}
left join first_channels using (customer_id)
left join channel_spellings using (channel_key)
{%- endif %}
