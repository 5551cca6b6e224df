{%- set by_roas = plain.target_roas != "" and plain.target_cpa == "" -%}
{%- set measure = "roas" if by_roas else "cpa" -%}
{%- set target = plain.target_roas if by_roas else plain.target_cpa -%}
{%- if target == "" -%}
-- Platforms count conversions differently, so without a target each campaign is held against the others on its platform.
with others as (
  select *, sum(if(conversions is null, 0, spend)) over (partition by platform) - spend as other_spend,
         sum(conversions) over (partition by platform) - conversions as other_conversions
  from campaign_performance
  where spend > 0
),
held as (
  -- Where the others have fewer conversions, their figure is the less sure one.
  select *, if(other_conversions > 0, cast(other_spend as double) / other_conversions, null) as threshold,
         if(other_conversions > 0 and other_conversions < conversions, 1 + 2 / sqrt(other_conversions), 1) as margin
  from others
)
{%- else -%}
with held as (
  select *, cast({{ target | float }} as double) as threshold, 1 as margin from campaign_performance where spend > 0
)
{%- endif %}
select platform, account, campaign, spend, '{{ measure }}' as measure, {{ measure }} as figure, threshold,
       case
         when conversions is null{% if by_roas %} or revenue is null{% endif %} then 'not tracked'
         when threshold is null then 'nothing to compare with'
{%- if by_roas %}
         when roas_lower > threshold then 'winner'
         when roas_upper < threshold then 'loser'
         -- Without a sale: even the most conversions that chance allows would not do, at the usual value of one.
         when conversions = 0 and (select sum(revenue) / sum(conversions) from held) / cpa_lower < threshold then 'loser'
{%- else %}
         when cpa_upper * margin < threshold{% if plain.target_roas != "" %} and roas_lower > {{ plain.target_roas | float }}{% endif %} then 'winner'
         when cpa_lower > threshold * margin{% if plain.target_roas != "" %} or roas_upper < {{ plain.target_roas | float }}{% endif %} then 'loser'
{%- endif %}
         else 'too close to call'
       end as verdict
from held
