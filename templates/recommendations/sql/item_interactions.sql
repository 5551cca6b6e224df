{%- set fields = sources.interactions -%}
{%- set bought = "regexp_like(lower(event), 'purchas|order|buy|bought|transaction|sale')" -%}
select customer_id, item_id, occurred_at,
       {%- if "event" in fields %}
       case {% if "quantity" in fields %}when quantity < 0 then 0.0
            {% endif %}when regexp_like(lower(event), 'remov|refund|return|cancel|impression|list$') and not contains(lower(event), 'wishlist') then 0.0
            when {{ bought }} then 1.0
            when regexp_like(lower(event), 'cart|basket|checkout|wish|fav') then 0.5
            else 0.2
       end as weight,
       coalesce({{ bought }}, false) as is_purchase
       {%- else %}
       {{ "if(quantity <= 0, 0.0, 1.0)" if "quantity" in fields else "1.0" }} as weight, true as is_purchase
       {%- endif %}
from interactions
