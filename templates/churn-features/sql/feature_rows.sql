{%- set others = [["a", "activity_features"]] + ([["d", "discount_features"]] if "discount" in sources.orders else [])
      + ([["s", "session_features"]] if "events" in sources and "customer_id" in sources.events else []) -%}
select r.*,
       {%- for alias, table in others %}
       {{ alias }}.* exclude (customer_id, cutoff, part),
       {%- endfor %}
       (a.tenure_days - r.recency_days) / (r.frequency - 1) as days_between_purchases,
       r.recency_days * (r.frequency - 1) / (a.tenure_days - r.recency_days) as overdue_ratio
from rfm_features as r
{%- for alias, table in others %}
left join {{ table }} as {{ alias }} on {{ alias }}.customer_id = r.customer_id and {{ alias }}.cutoff = r.cutoff
{%- endfor %}
