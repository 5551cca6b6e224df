{%- from "_project/cohort_terms.sql" import repeat_by -%}
{{ repeat_by("first_channel", "early_values") }}
