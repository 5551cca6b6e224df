{%- from "_project/prepared.toml" import orders -%}
{%- from "_project/cohort_terms.sql" import unit, has_spend, spend_until -%}
with span as (
  {%- if has_spend %}
  -- Spend can reach further than the export of orders. Days that would have had ten orders and have none are not yet seen.
  select (select min(cohort) from cohort_sales) as first_cohort,
         if((select date(max({{ spend_until }})) from spend) >= as_of_date() and (as_of_date() - last_order) * order_count >= 10 * (last_order - first_order + 1),
            last_order, as_of_date()) as last_day
  from (select date(min(ordered_at)) as first_order, date(max(ordered_at)) as last_order, count(*) as order_count from order_totals)
  {%- else %}
  select min(cohort) as first_cohort, as_of_date() as last_day from cohort_sales
  {%- endif %}
), starts as (
  select first_cohort, last_day, unnest(generate_series(first_cohort, last_day, interval '{{ "3 months" if unit == "quarter" else "1 " ~ unit }}')) as start
  from span
), periods as (
  select first_cohort, last_day, date(start) as period, date(dateadd('{{ unit }}', 1, start)) - 1 as period_end from starts
)
select period, {{ {"week": "strftime(period, '%Y-%m-%d')", "month": "strftime(period, '%b %Y')", "quarter": "concat('Q', quarter(period), ' ', year(period))", "year": "strftime(period, '%Y')"}[unit] }} as name,
       least(period_end, last_day) as last_day, period_end <= last_day as is_complete, period = first_cohort as is_first,
       -- The first cohort also has whoever bought before the data starts, so it is in averages only while no other is complete.
       period > first_cohort or not exists (
         select 1 from cohort_sales join periods on cohort = periods.period where cohort > first_cohort and period_end <= last_day
       ) as is_averaged
from periods
order by period
