{%- from "_project/campaign_figures.sql" import counts -%}
{%- set has_log = "messages" in sources -%}
{%- set has_figures = ["reports", "ads", "costs", "recipients"] | select("in", sources) | list -%}
{%- set channel = "cast(channel as text)" if has_log and "channel" in sources.messages else "cast(null as text)" -%}
{%- if has_log -%}
-- A row of the log has its person, from whom unique counts are made later. Other rows bring their own.
select first_day, first_day as last_day, coalesce({{ channel }}, usual_channel) as channel,
       n.campaign, cast(customer_id as text) as customer_id
       {{- counts({"sends": "if(action = 'send' and not (is_receipt and has_sends), 1, 0)", "opens": "if(has_opens, if(action = 'open', 1, 0), null)", "clicks": "if(action = 'click', 1, 0)", "conversions": "if(action = 'conversion', 1, 0)", "revenue": "if(action = 'conversion', value, 0)" if "value" in sources.messages else "null"}) | replace("\n  ", "\n") }},
       m.campaign_key
from (
  select campaign_key, coalesce(campaign, '') as spelling, action, is_receipt, first_day, customer_id{% for name in ["channel", "value"] if name in sources.messages %}, {{ name }}{% endfor %}
  from message_events
  where action is not null and customer_id is not null
) as m
join campaign_names as n on n.campaign_key = m.campaign_key and n.spelling = m.spelling
{%- endif %}
{%- if has_figures %}
{{ "union all\n" if has_log else "" }}select first_day, last_day, coalesce(channel, usual_channel) as channel, n.campaign, customer_id,
       sends, recipients, opens, unique_opens, clicks, unique_clicks, conversions, converters, revenue, cost, f.campaign_key
from campaign_figures as f
join (select distinct campaign_key, campaign, usual_channel from campaign_names) as n on n.campaign_key = f.campaign_key
{%- endif %}
