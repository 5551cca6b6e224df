{% include "_project/order_days.sql" %}
