{%- if "item_name" in sources.orders -%}
with names as (
  select item_id, item_name from first_lines where item_name is not null
  group by item_id, item_name
  qualify row_number() over (partition by item_id order by count(*) desc, item_name) = 1
), common as (
  select * from repeat_by_first_item order by customers desc, item_id limit 10
)
select if(item_name is null or count(*) over (partition by item_name) > 1, concat(item_name, ' ', item_id), item_name) as item, common.*
from common
left join names using (item_id)
order by customers desc, item
{%- else -%}
select item_id as item, * from repeat_by_first_item order by customers desc, item_id limit 10
{%- endif %}
