{%- from "_project/cohort_terms.sql" import unit, has_channels, earned -%}
with earned as (
  select '(all)' as channel, cohort, age, sum({{ earned }}) as earned from cohort_earnings group by cohort, age
  {%- if has_channels %}
  union all select channel, cohort, age, sum({{ earned }}) from cohort_earnings join paid_channels using (first_channel) group by channel, cohort, age
  {%- endif %}
), costs as (
  select channel, sum(spend) / sum(customers) as cost_per_customer from acquisition_costs where is_counted group by channel having sum(customers) > 0
), ages as (
  select channel, age, sum(a.customers) as customers, sum(coalesce(earned, 0)) as earned
  from acquisition_costs as a
  join (select cohort, age from cohorts where is_complete) as cells using (cohort)
  left join earned using (channel, cohort, age)
  where is_counted and a.customers > 0
  group by channel, age
), curves as (
  -- Each age adds the mean of the cohorts that have completed it.
  select channel, age, customers, sum(earned / customers) over (partition by channel order by age) as value_per_customer from ages
)
select channel, age, customers, cost_per_customer, value_per_customer, value_per_customer / nullif(cost_per_customer, 0) as value_over_cost
from curves
join costs using (channel)
order by channel, age
