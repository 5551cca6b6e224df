{%- set day = "" if "paths" in sources else "day, " -%}
with sums as (
  select {{ day }}channel, sum(conversions) as conversions, sum(value) as value
  from {{ "daily_credit" if day else "channel_credit" }}
  group by all
)
select {{ day }}channel, conversions / models as conversions, value / models as value,
       if(channel = '(unattributed)', 0, conversions) / models as attributed
from sums
cross join (select count(distinct model) as models from channel_credit) as counted
order by {{ day }}channel
