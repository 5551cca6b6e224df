{%- from "_project/prepared.toml" import orders -%}
{%- from "_project/cohort_terms.sql" import days, has_channels -%}
select customer_id,{{ " first_channel," if has_channels else "" }} coalesce(days_to_second_purchase <= {{ days }}, false) as has_repeated, sum(amount) as revenue
from {{ orders }}
join (
  select * from customer_cohorts
  where first_purchase_on + {{ days }} <= (select max(last_day) from cohort_periods)
    and cohort in (select period from cohort_periods where is_averaged)
) as c using (customer_id)
where date(ordered_at) - first_purchase_on between 0 and {{ days }}
group by all
