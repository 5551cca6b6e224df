{%- set has_activity = "orders" in sources or ("events" in sources and "customer_id" in sources.events) -%}
{%- set details = ["phone", "first_name", "last_name", "country", "zip"] | select("in", sources.customers) | list if "customers" in sources else [] -%}
select m.audience, m.customer_id, m.is_holdout,
       case when m.is_holdout then null
            {%- if "orders" in sources %}
            when p.purchase_count = 0 then 'first_order'
            when p.days_since_purchase > 90 then 'win_back'
            when p.purchase_count >= 5 then 'early_access'
            {%- endif %}
            when m.audience = 'cart_abandoners' then 'free_shipping'
            else 'news'
       end as offer,
       p.email{% for name in details %}, p.{{ name }}{% endfor %}
from audience_members as m
join {{ "people_profiles" if has_activity else "people" }} as p on p.customer_id = m.customer_id
