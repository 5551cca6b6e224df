{#- What the job and the queries of `subscriptions` share. -#}
{%- set fields = sources.subscriptions -%}
{%- set price = ["amount", "unit_price", "mrr", "arr"] | select("in", fields) | first -%}
{%- set has_intervals = "interval" in fields and price in ["amount", "unit_price"] -%}
{%- set has_plans = "plan" in fields -%}
{%- set converts = "rates" in sources and "currency" in fields -%}
