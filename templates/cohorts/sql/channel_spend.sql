{%- from "_project/cohort_terms.sql" import channel_key, spend_channel, spend_from, spend_until, spend_fields -%}
with days as (
  select min(channel) over (partition by {{ channel_key("channel") }}) as channel, first_day, last_day, spend
  from (
    select coalesce({{ spend_channel }}, 'Other') as channel, date({{ spend_from }}) as first_day, date({{ spend_until }}) as last_day, sum(spend) as spend
    from {{ "converted_spend" if "currency" in spend_fields else "spend" }}
    group by all
  )
), covered as (
  select channel, min(first_day) as covered_from, max(last_day) as covered_until from days group by channel
), spent as (
  -- A row of several days is spread evenly over them.
  select channel, period, sum(spend * (least(d.last_day, p.last_day) - greatest(first_day, period) + 1) / (d.last_day - first_day + 1)) as spend
  from days as d
  cross join cohort_periods as p
  where first_day <= p.last_day and d.last_day >= period
  group by channel, period
)
select channel, period, cast(coalesce(spend, 0) as decimal(38, 6)) as spend, covered_from <= period and covered_until >= last_day as is_covered
from covered
cross join cohort_periods
left join spent using (channel, period)
order by channel, period
