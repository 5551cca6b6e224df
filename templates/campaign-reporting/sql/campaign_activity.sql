{%- macro counts(given) -%}
{% for name in ["sends", "recipients", "opens", "unique_opens", "clicks", "unique_clicks", "conversions", "converters", "revenue", "cost"] -%}
{{ ",\n         " if loop.index0 % 2 == 0 else ", " }}{{ given[name] | default("null") }} as {{ name }}
{%- endfor %}
{%- endmacro -%}
{%- set parts = ["messages", "reports", "ads", "costs"] | select("in", sources) | list -%}
{%- set has_people = "recipients" in sources -%}
-- A row of the log has its person, from whom unique counts are made later. Other rows bring their own.
with {% for part in parts %}{{ "" if loop.first else ",\n" }}of_{{ part }} as (
{%- if part == "messages" %}
  select date(occurred_at) as first_day, date(occurred_at) as last_day, {{ "channel" if "channel" in sources.messages else "null as channel" }}, campaign, customer_id
         {{- counts({"sends": "if(action = 'send' and not (is_receipt and has_sends), 1, 0)", "opens": "if(has_opens, if(action = 'open', 1, 0), null)", "clicks": "if(action = 'click', 1, 0)", "conversions": "if(action = 'conversion', 1, 0)", "revenue": "if(action = 'conversion', value, 0)" if "value" in sources.messages else "null"}) }}
  from (
    -- Where a campaign logs both the send and the delivery, they are one message.
    select *, max(if(action = 'send' and not is_receipt, 1, 0)) over (partition by campaign) = 1 as has_sends,
           max(if(action = 'open', 1, 0)) over (partition by lower(campaign)) = 1 as has_opens
    from (select *, regexp_like(lower(event), 'deliver|received') as is_receipt from message_events)
  )
  where action is not null and customer_id is not null
{%- elif part == "reports" %}
  select date(sent_at) as first_day, date(sent_at) as last_day, channel, campaign, null as customer_id
         {{- counts({"sends": "sends", "recipients": "recipients", "opens": "opens", "unique_opens": "unique_opens", "clicks": "clicks", "unique_clicks": "unique_clicks", "conversions": "conversions", "converters": "conversions", "revenue": "revenue", "cost": "cost"}) }}
  from reports
{%- elif part == "ads" %}
  select period_start as first_day, period_end as last_day, platform as channel, campaign, null as customer_id
         {{- counts({"sends": "impressions", "recipients": "impressions", "clicks": "clicks", "unique_clicks": "clicks", "conversions": "conversions", "converters": "conversions", "revenue": "revenue", "cost": "spend"}) }}
  from ad_performance
{%- else %}
  {%- set day = "date(spent_on)" if "spent_on" in sources.costs else "cast(null as date)" %}
  select {{ day }} as first_day, {{ day }} as last_day, {{ "channel" if "channel" in sources.costs else "null as channel" }}, campaign, null as customer_id
         {{- counts({"cost": "cost"}) }}
  from costs
{%- endif %}
){% endfor %}
{%- if has_people %}{{ ",\n" if parts else "" }}of_recipients as (
  select cast(null as date) as first_day, cast(null as date) as last_day, null as channel,
         case when variant = 'treated' then coalesce(campaign, variant) else coalesce(campaign || ': ', '') || variant end as campaign, null as customer_id
         {%- set visits = "sum(total) filter (where outcome = 'visited')" %}
         {%- set opens = "sum(total) filter (where outcome = 'opened')" %}
         {%- set sales = "sum(total) filter (where outcome = 'converted')" %}
         {{- counts({"sends": "max(people)", "recipients": "max(people)", "opens": opens, "unique_opens": opens, "clicks": visits, "unique_clicks": visits, "conversions": sales, "converters": sales, "revenue": "sum(total) filter (where outcome = 'revenue')"}) }}
  from group_rates
  where not is_holdout
  {%- for part in parts if part != "costs" %}
    and coalesce(lower(coalesce(campaign, variant)) not in (select lower(campaign) from of_{{ part }} where campaign is not null), true)
  {%- endfor %}
  group by 4
){% endif %},
collected as (
  {% for part in parts + (["recipients"] if has_people else []) %}{{ "" if loop.first else "\n  union all " }}select * from of_{{ part }}{% endfor %}
)
-- A row without a channel, such as a cost, takes that of its campaign, if there is just one.
select first_day, last_day,
       coalesce(cast(channel as text), if(first_channel = last_channel, first_channel, null), if(first_channel is null, '(no channel)', '(several channels)')) as channel,
       coalesce(min(campaign) over (partition by lower(campaign)), '(no campaign)') as campaign,
       cast(customer_id as text) as customer_id
       {%- for name in ["sends", "recipients", "opens", "unique_opens", "clicks", "unique_clicks", "conversions", "converters", "revenue", "cost"] -%}
       {{ ",\n       " if loop.index0 % 2 == 0 else ", " }}cast({{ name }} as decimal(38, 6)) as {{ name }}
       {%- endfor %}
from (
  select *, min(cast(channel as text)) over (partition by lower(campaign)) as first_channel, max(cast(channel as text)) over (partition by lower(campaign)) as last_channel
  from collected
)
