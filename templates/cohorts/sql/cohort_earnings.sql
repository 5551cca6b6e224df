{%- from "_project/prepared.toml" import orders, converts_orders -%}
{%- from "_project/cohort_terms.sql" import unit, has_channels, has_costs, has_margin, margin_share -%}
{%- set cost = ("cost" if "cost" in sources.orders else "unit_cost * quantity") ~ (" * rate" if converts_orders else "") -%}
with sums as (
  select cohort, {{ "first_channel, " if has_channels else "" }}datediff('{{ unit }}', cohort, date_trunc('{{ unit }}', ordered_at)) as age, sum(amount) as revenue
         {%- if has_costs %},
         -- A refund takes its cost back, whichever sign that has.
         coalesce(sum(amount - if(amount < 0, -1, 1) * abs({{ cost }})), 0) as known_margin,
         coalesce(sum(amount) filter (where {{ cost }} is not null), 0) as known_revenue
         {%- endif %}
  from {{ orders }}
  join customer_cohorts using (customer_id)
  where date(ordered_at) >= cohort
  group by all
)
select cohort, {{ "first_channel, " if has_channels else "" }}age, revenue
       {%- if has_costs %},
       -- Lines without a cost get {{ "the margin that is set" if margin_share else "the margin of the others" }}.
       known_margin + (revenue - known_revenue) * {{ margin_share or "sum(known_margin) over () / nullif(sum(known_revenue) over (), 0)" }} as margin
       {%- elif has_margin %}, revenue * {{ margin_share }} as margin
       {%- endif %}
from sums
