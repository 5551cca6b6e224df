{#- What the job and the queries of `cohorts` share. -#}
{%- set unit = plain.period | string | lower | replace("ly", "") -%}
{%- set per_year = {"week": 52, "month": 12, "quarter": 4, "year": 1}[unit] | default(0)
    or refuse("`period` cannot be `" ~ plain.period ~ "`", "give week, month, quarter or year") -%}
{%- set typed_margin = plain.margin | string | replace(",", ".") -%}
{%- set margin_number = typed_margin | replace("%", "") | trim -%}
{%- if margin_number and not (margin_number | replace(".", "") | select("in", "0123456789") | list | length == margin_number | length - ("." in margin_number) and 0 < margin_number | float <= 100) -%}
{{ refuse("`margin` cannot be `" ~ plain.margin ~ "`", "give the share of revenue that is left after the cost of goods, such as 0.4 or 40%") }}
{%- endif -%}
{%- set margin_share = (margin_number | float / (100 if "%" in typed_margin or margin_number | float > 1 else 1)) | round(6) if margin_number else 0 -%}
{%- set days = plain.repeat_days if plain.repeat_days is integer and plain.repeat_days > 0
    else refuse("`repeat_days` cannot be `" ~ plain.repeat_days ~ "`", "give a number of days, such as 90") -%}
{%- set has_channels = "channel" in sources.orders -%}
{%- set has_items = "item_id" in sources.orders -%}
{%- set has_costs = "cost" in sources.orders or ("unit_cost" in sources.orders and "quantity" in sources.orders) -%}
{%- set has_margin = has_costs or margin_share > 0 -%}
{#- A project that has attribution's `spend` has other fields than ad exports do. -#}
{%- set spend_fields = sources.spend if "spend" in sources else [] -%}
{%- set spend_channel, spend_from, spend_until = ["platform", "period_start", "period_end"] if "platform" in spend_fields else ["channel", "spent_on", "spent_on"] -%}
{%- set has_spend = spend_from in spend_fields -%}
{%- set earned = "margin" if has_margin else "revenue" -%}

{%- macro channel_key(column) -%}
regexp_replace(lower({{ column }}), '[\s_.-]+', '', 'g')
{%- endmacro -%}

{#- The query of `repeat_by_first_channel` and `repeat_by_first_item`. -#}
{%- macro repeat_by(column, tables) -%}
-- The 95% intervals are Wilson's for the rate, and Student's for the mean.
with sums as (
  select {{ column }}, count(*) as customers, count_if(has_repeated) as repeaters, avg(revenue) as mean, stddev(revenue) as spread
  from {{ tables }}
  group by 1
), margins as (
  select *, (repeaters + 1.9208) / (customers + 3.8416) as centre,
         1.96 * sqrt(repeaters * (1 - repeaters / customers) + 0.9604) / (customers + 3.8416) as rate_margin,
         (1.96 + 2.38 / nullif(customers - 1, 0) + 2.7 / power(nullif(customers - 1, 0), 2) + 5.7 / power(nullif(customers - 1, 0), 4)) * spread / sqrt(customers) as mean_margin
  from sums
)
select {{ column }}, customers, repeaters,
       repeaters / customers as repeat_rate, greatest(centre - rate_margin, 0) as repeat_rate_lower, least(centre + rate_margin, 1) as repeat_rate_upper,
       mean as revenue_per_customer, mean - mean_margin as revenue_lower, mean + mean_margin as revenue_upper
from margins
order by customers desc, {{ column }}
{%- endmacro -%}
