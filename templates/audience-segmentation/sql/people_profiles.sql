{%- set counts = (["purchase_count", "net_spend"] if "orders" in sources else []) + ["actions_7d", "actions_30d"] -%}
select p.*, e.* exclude (customer_id, {{ counts | join(", ") }})
       {%- for name in counts %},
       coalesce(e.{{ name }}, 0) as {{ name }}
       {%- endfor %}
from {{ "enriched_people" if "enrichment" in sources else "people" }} as p
left join engagement as e on e.customer_id = p.customer_id
