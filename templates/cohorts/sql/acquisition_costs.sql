{%- from "_project/cohort_terms.sql" import has_channels -%}
-- `(all)` sets all spend against all new customers, those who came for free included.
with spent as (
  select '(all)' as channel, period as cohort, sum(spend) as spend, bool_or(is_covered) as is_covered from channel_spend group by period
  {%- if has_channels %}
  union all select channel, period, spend, is_covered from channel_spend
  {%- endif %}
), won as (
  select '(all)' as channel, cohort, count(*) as customers from customer_cohorts group by cohort
  {%- if has_channels %}
  union all select channel, cohort, count(*) from customer_cohorts join paid_channels using (first_channel) group by channel, cohort
  {%- endif %}
)
select channel, cohort, spend, coalesce(customers, 0) as customers, spend / customers as cost_per_customer,
       is_covered and is_complete and is_averaged as is_counted
from spent
left join won using (channel, cohort)
join cohort_periods on period = cohort
order by channel, cohort
