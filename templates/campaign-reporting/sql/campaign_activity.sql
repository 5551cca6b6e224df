{%- from "_project/campaign_figures.sql" import counts -%}
{%- set has_log = "messages" in sources -%}
{%- set has_figures = ["reports", "ads", "costs", "recipients"] | select("in", sources) | list -%}
{%- set channel = "cast(channel as text)" if has_log and "channel" in sources.messages else "cast(null as text)" -%}
with {% if has_log %}kinds as (
  select campaign_key, campaign, {{ channel }} as channel, action, is_receipt, count(customer_id) as rows_with_a_person
  from message_events
  where action is not null
  group by all
),
-- Where a campaign logs both the send and the delivery, they are one message.
logged as (
  select campaign_key, coalesce(campaign, '') as spelling, bool_or(action = 'send' and not is_receipt) as has_sends,
         max(max(if(action = 'open', 1, 0))) over (partition by campaign_key) = 1 as has_opens
  from kinds
  group by 1, 2
),
{% endif %}spellings as (
  {%- if has_log %}
  select campaign_key, campaign, channel from kinds where rows_with_a_person > 0
  {%- endif %}
  {%- if has_figures %}
  {{ "union all " if has_log else "" }}select campaign_key, campaign, channel from campaign_figures
  {%- endif %}
),
-- A row without a channel, such as a cost, takes that of its campaign, if there is just one.
names as (
  select campaign_key, coalesce(min(campaign), '(no campaign)') as campaign,
         case when min(channel) = max(channel) then min(channel) when min(channel) is null then '(no channel)' else '(several channels)' end as usual_channel
  from spellings
  group by campaign_key
)
{%- if has_log %}
-- A row of the log has its person, from whom unique counts are made later. Other rows bring their own.
select date(occurred_at) as first_day, date(occurred_at) as last_day, coalesce({{ channel }}, usual_channel) as channel,
       n.campaign, cast(customer_id as text) as customer_id
       {{- counts({"sends": "if(action = 'send' and not (is_receipt and has_sends), 1, 0)", "opens": "if(has_opens, if(action = 'open', 1, 0), null)", "clicks": "if(action = 'click', 1, 0)", "conversions": "if(action = 'conversion', 1, 0)", "revenue": "if(action = 'conversion', value, 0)" if "value" in sources.messages else "null"}) | replace("\n  ", "\n") }},
       m.campaign_key
from (
  select campaign_key, coalesce(campaign, '') as spelling, action, is_receipt, occurred_at, customer_id{% for name in ["channel", "value"] if name in sources.messages %}, {{ name }}{% endfor %}
  from message_events
  where action is not null and customer_id is not null
) as m
join (select * from names join logged using (campaign_key)) as n on n.campaign_key = m.campaign_key and n.spelling = m.spelling
{%- endif %}
{%- if has_figures %}
{{ "union all\n" if has_log else "" }}select first_day, last_day, coalesce(channel, usual_channel) as channel, n.campaign, customer_id,
       sends, recipients, opens, unique_opens, clicks, unique_clicks, conversions, converters, revenue, cost, f.campaign_key
from campaign_figures as f
join names as n on n.campaign_key = f.campaign_key
{%- endif %}
