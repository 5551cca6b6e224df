{%- from "_project/cohort_terms.sql" import unit, per_year, earned, has_margin -%}
-- A channel is judged only on thirty customers or more, and as a loss only after a year.
with judged as (select * from payback where channel <> '(all)' and customers >= 30)
select 1 as rank, spend, concat('Cut back or rework ', channel, ': by {{ unit }} ', value_age, ', the {{ earned }} from its customers covers ',
                                cast(100 * value_over_cost as integer), '% of what they cost. Check first whether it brings customers who are counted elsewhere.') as advice
from judged
where payback_age is null and value_age = {{ per_year - 1 }} and value_over_cost < 0.8
{%- if has_margin %}
union all
select 2, spend, concat('Test more spend on ', channel, ', which returns most for its cost and pays back in {{ unit }} ', payback_age, '. Further customers usually cost more.')
from judged
where value_over_cost >= 1.2 and value_over_cost = (select max(value_over_cost) from judged)
{%- endif %}
union all
select 3, sum(spend), concat('No new customer has the channel ', string_agg(channel, ' or ' order by spend desc, channel),
                             '. If the orders call it something else, add that name in sql/paid_channels.sql.')
from payback
where status = 'no customers' and channel <> '(all)' and spend > 0
having count(*) > 0
union all
select 4, null, 'Give spend for more {{ unit }}s. Payback needs a whole one, after that of the first purchase in the data.'
from payback
where channel = '(all)' and spend is null
order by rank, spend desc
