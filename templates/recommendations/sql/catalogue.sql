{%- if "items" in sources -%}
{%- set fields = sources["items"] -%}
select item_id, {{ "name" if "name" in fields else "item_id as name" }},{{ " category," if "category" in fields else "" }}
       true
       {%- if "stock" in fields %}
       and not coalesce(regexp_like(lower(stock), '^(-.*|0+([.,]0+)?|no|n|false|f)$|out|^not|^un|discontinued'), false)
       {%- endif %}
       {%- if "status" in fields %}
       and not coalesce(regexp_like(lower(status), 'archiv|draft|inactive|disabled|discontinued|deleted|unlisted'), false)
       {%- endif %}
       {%- if "published" in fields %}
       and published is not false
       {%- endif %}
       {%- for flag in ["out_of_stock", "blocked"] if flag in fields %}
       and {{ flag }} is not true
       {%- endfor %} as is_offered
from items
{%- else -%}
-- An item's commonest name.
select item_id, item_name as name
from interactions
where item_id is not null
group by item_id, item_name
qualify row_number() over (partition by item_id order by count(item_name) desc, item_name) = 1
{%- endif %}
