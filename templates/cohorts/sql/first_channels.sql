{%- from "_project/cohort_terms.sql" import channel_key -%}
select customer_id, channel, {{ channel_key("channel") }} as channel_key
from first_lines
where channel is not null
qualify row_number() over (partition by customer_id order by amount desc, channel) = 1
