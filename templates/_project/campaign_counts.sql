{% for total, unique in [["sends", "recipients"], ["opens", "unique_opens"], ["clicks", "unique_clicks"], ["conversions", "converters"]] %}
       sum({{ total }}) as {{ total }},
{%- if "messages" in sources %}
       if(count(customer_id) > 0 and count({{ total }}) > 0, count(distinct if({{ total }} > 0, customer_id, null)) + coalesce(sum({{ unique }}), 0), sum({{ unique }})) as {{ unique }},
{%- else %}
       sum({{ unique }}) as {{ unique }},
{%- endif %}
{%- endfor %}
       sum(revenue) as revenue, sum(cost) as cost