{%- set by_roas = plain.target_roas != "" and plain.target_cpa == "" -%}
{%- set measure = "roas" if by_roas else "cpa" -%}
{%- set target = plain.target_roas if by_roas else plain.target_cpa -%}
-- Platforms count conversions differently, so without a target each campaign is held against its own platform.
with held as (
  select c.*, {{ "p." ~ measure if target == "" else "cast(" ~ (target | float) ~ " as double)" }} as threshold
  from campaign_performance as c
  join channel_performance as p on p.platform = c.platform
  where c.spend > 0
)
select platform, account, campaign, spend, '{{ measure }}' as measure, {{ measure }} as figure, threshold,
       case
         when conversions is null{% if by_roas %} or revenue is null{% endif %} then 'not tracked'
{%- if by_roas %}
         when roas_lower > threshold then 'winner'
         when roas_upper < threshold then 'loser'
         -- Without a sale: even the most conversions that chance allows would not do, at the usual value of one.
         when conversions = 0 and (select sum(revenue) / sum(conversions) from held) / cpa_lower < threshold then 'loser'
{%- else %}
         when cpa_upper < threshold{% if plain.target_roas != "" %} and roas_lower > {{ plain.target_roas | float }}{% endif %} then 'winner'
         when cpa_lower > threshold{% if plain.target_roas != "" %} or roas_upper < {{ plain.target_roas | float }}{% endif %} then 'loser'
{%- endif %}
         else 'too close to call'
       end as verdict
from held
