{%- set has_log = "messages" in sources -%}
{%- set has_figures = ["reports", "ads", "costs", "recipients"] | select("in", sources) | list -%}
with spellings as (
  {%- if has_log %}
  select campaign_key, campaign, channel from message_kinds where rows_with_a_person > 0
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
){% if has_log %},
-- Where a campaign logs both the send and the delivery, they are one message.
logged as (
  select campaign_key, coalesce(campaign, '') as spelling, bool_or(action = 'send' and not is_receipt) as has_sends,
         max(max(if(action = 'open', 1, 0))) over (partition by campaign_key) = 1 as has_opens
  from message_kinds
  group by 1, 2
){% endif %}
select * from names{{ " left join logged using (campaign_key)" if has_log else "" }}
