{%- from "_project/standout.sql" import standout -%}
-- Against the other common items, and not all customers: large baskets have more of every item, and their buyers return more.
{{ standout("select item as name, customers, repeaters as kept from common_first_items", 1) }}
