{%- from "_project/cohort_terms.sql" import per_year -%}
with costs as (
  select channel, sum(spend) filter (where is_counted) as spend, sum(customers) filter (where is_counted) as customers
  from acquisition_costs
  group by channel
), curves as (
  select channel, min(age) filter (where value_per_customer >= cost_per_customer) as payback_age, max(age) as oldest_age from payback_curves group by channel
), compared as (
  -- At the end of the first year, or at the oldest age that there is.
  select channel, age as value_age, value_per_customer, value_over_cost
  from payback_curves
  where age = (select least(max(age), {{ per_year - 1 }}) from payback_curves)
)
select channel, spend, customers, spend / nullif(customers, 0) as cost_per_customer, payback_age, oldest_age, value_age, value_per_customer, value_over_cost,
       case when spend is null then 'too little spend data'
            when customers = 0 then 'no customers'
            when payback_age is null then 'not yet'
            else 'paid back' end as status
from costs
left join curves using (channel)
left join compared using (channel)
order by channel <> '(all)', spend desc nulls last, channel
