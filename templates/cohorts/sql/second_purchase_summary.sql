{%- from "_project/cohort_terms.sql" import days -%}
select repeat_rate, lower, upper
from second_purchases
where days <= {{ days }} and (select max(days) from second_purchases) >= {{ days }}
order by days desc
limit 1
