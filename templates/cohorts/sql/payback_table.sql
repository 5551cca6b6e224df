{%- from "_project/cohort_terms.sql" import unit -%}
select channel,
       case status when 'paid back' then concat('in {{ unit }} ', payback_age)
                   when 'not yet' then concat('not by {{ unit }} ', oldest_age)
                   else status end as payback,
       value_over_cost, cost_per_customer, value_per_customer, customers, spend
from payback
order by channel <> '(all)', spend desc nulls last, channel
