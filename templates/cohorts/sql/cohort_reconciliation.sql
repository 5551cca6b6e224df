{%- from "_project/prepared.toml" import orders -%}
select 'in a cohort' as part, cast(null as bigint) as refunds, sum(revenue) as amount from cohorts having count(*) > 0
union all
select if(cohort is null, 'customers with no purchase', 'before the customer''s cohort'), sum(refunds), sum(revenue)
from cohort_sales
where cohort is null or period < cohort
group by 1
union all
select 'no customer id', null, sum(amount) from {{ orders }} where customer_id is null having count(*) > 0
order by amount desc
