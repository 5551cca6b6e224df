{%- from "_project/campaign_figures.sql" import counts -%}
{%- set parts = ["reports", "ads", "costs"] | select("in", sources) | list -%}
{%- set has_people = "recipients" in sources -%}
with {% for part in parts %}{{ "" if loop.first else ",\n" }}of_{{ part }} as (
{%- if part == "reports" %}
  select date(sent_at) as first_day, date(sent_at) as last_day, channel, campaign
         {{- counts({"sends": "sends", "recipients": "recipients", "opens": "opens", "unique_opens": "unique_opens", "clicks": "clicks", "unique_clicks": "unique_clicks", "conversions": "conversions", "converters": "conversions", "revenue": "revenue", "cost": "cost"}) }}
  from reports
{%- elif part == "ads" %}
  select period_start as first_day, period_end as last_day, platform as channel, campaign
         {{- counts({"sends": "impressions", "recipients": "impressions", "clicks": "clicks", "unique_clicks": "clicks", "conversions": "conversions", "converters": "conversions", "revenue": "revenue", "cost": "spend"}) }}
  from ad_performance
{%- else %}
  {%- set day = "date(spent_on)" if "spent_on" in sources.costs else "cast(null as date)" %}
  select {{ day }} as first_day, {{ day }} as last_day, {{ "channel" if "channel" in sources.costs else "null as channel" }}, campaign
         {{- counts({"cost": "cost"}) }}
  from costs
{%- endif %}
){% endfor %}
{%- if has_people %}{{ ",\n" if parts else "" }}of_recipients as (
  select cast(null as date) as first_day, cast(null as date) as last_day, null as channel,
         case when variant = 'treated' then coalesce(campaign, variant) else coalesce(campaign || ': ', '') || variant end as campaign
         {%- set visits = "sum(total) filter (where outcome = 'visited')" %}
         {%- set opens = "sum(total) filter (where outcome = 'opened')" %}
         {%- set sales = "sum(total) filter (where outcome = 'converted')" %}
         {{- counts({"sends": "max(people)", "recipients": "max(people)", "opens": opens, "unique_opens": opens, "clicks": visits, "unique_clicks": visits, "conversions": sales, "converters": sales, "revenue": "sum(total) filter (where outcome = 'revenue')"}) }}
  from group_rates
  where not is_holdout
  {%- for part in parts if part != "costs" %}
    and coalesce(lower(coalesce(campaign, variant)) not in (select lower(campaign) from of_{{ part }} where campaign is not null), true)
  {%- endfor %}
  {%- if "messages" in sources %}
    and coalesce(lower(coalesce(campaign, variant)) not in (select distinct campaign_key from message_events where action is not null and customer_id is not null), true)
  {%- endif %}
  group by 4
){% endif %},
collected as (
  {% for part in parts + (["recipients"] if has_people else []) %}{{ "" if loop.first else "\n  union all " }}select * from of_{{ part }}{% endfor %}
)
select coalesce(lower(campaign), '') as campaign_key, cast(null as text) as customer_id, * replace (cast(channel as text) as channel)
from collected
