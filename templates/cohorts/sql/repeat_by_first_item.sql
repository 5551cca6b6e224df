{%- from "_project/cohort_terms.sql" import repeat_by -%}
{{ repeat_by("item_id", "early_values join first_items using (customer_id)") }}
