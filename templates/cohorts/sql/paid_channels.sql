{%- from "_project/cohort_terms.sql" import channel_key -%}
with aliases (in_orders, in_spend) as (
  -- Add a row where your orders and your spend have different names for a channel, in lower case and without spaces.
  values ('google', 'googleads'), ('adwords', 'googleads'), ('facebook', 'meta'), ('facebookads', 'meta'), ('instagram', 'meta'), ('metaads', 'meta'),
         ('bing', 'microsoftadvertising'), ('bingads', 'microsoftadvertising'), ('microsoftads', 'microsoftadvertising')
), paid as (
  select distinct channel, {{ channel_key("channel") }} as channel_key from channel_spend
), firsts as (
  select first_channel, {{ channel_key("first_channel") }} as channel_key from (select distinct first_channel from customer_cohorts)
), names as (
  select first_channel, channel_key, 1 as choice from firsts
  union all select first_channel, in_spend, 2 from firsts join aliases on in_orders = channel_key
  union all select first_channel, concat(channel_key, 'ads'), 3 from firsts
  union all select first_channel, regexp_replace(channel_key, 'ads$', ''), 4 from firsts
)
select first_channel, channel
from names
join paid using (channel_key)
qualify row_number() over (partition by first_channel order by choice, channel) = 1
