{%- from "_project/cohort_terms.sql" import unit -%}
select cost_per_customer,
       if(payback_age is null, concat('has not covered that by {{ unit }} ', oldest_age), concat('covers that in {{ unit }} ', payback_age)) as outcome
from payback
where channel = '(all)' and customers > 0
