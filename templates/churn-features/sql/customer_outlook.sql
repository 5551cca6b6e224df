{%- set details = ["email", "first_name", "last_name"] | select("in", sources.customers) | list if "customers" in sources else [] -%}
select f.customer_id,{% for name in details %} c.{{ name }},{% endfor %} s.probability as churn_probability, s.reasons,
       v.p_alive, v.expected_purchases, v.lifetime_value, v.value_lower, v.value_upper, k.cluster_name
from customer_features as f
left join (select * from churn_scores where part = 'current') as s on s.customer_id = f.customer_id
left join customer_value as v on v.customer_id = f.customer_id
left join behaviour_clusters as k on k.customer_id = f.customer_id
{%- if details %}
left join (select customer_id{% for name in details %}, min({{ name }}) as {{ name }}{% endfor %} from customers group by customer_id) as c on c.customer_id = f.customer_id
{%- endif %}
order by f.customer_id
