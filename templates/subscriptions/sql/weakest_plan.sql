{%- from "_project/standout.sql" import standout -%}
-- After a year, when yearly plans have come up for renewal, or else at an age that a few cohorts have reached.
{{ standout("select first_plan as name, age, customers, paying as kept from plan_retention where age = (select least(12, max(age) - 3) from plan_retention)", -1, ", age") }}
