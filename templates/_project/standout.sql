{#- Of `groups` (name, customers, kept), the one whose rate is highest and clearly above the others', or with a `sign` of -1 below. -#}
{%- macro standout(groups, sign, more="") -%}
with groups as (
  {{ groups }}
), compared as (
  select *, kept / customers as own_rate, sum(kept) over () / sum(customers) over () as rate,
         sum(customers) over () - customers as others, (sum(kept) over () - kept) / nullif(others, 0) as others_rate
  from groups
)
select name, customers, own_rate, others_rate{{ more }}
from compared
-- With many groups, some differ by chance. So a difference counts only from three standard errors.
where customers >= 30 and others >= 30
  and {{ "others_rate - own_rate" if sign < 0 else "own_rate - others_rate" }} > 3 * sqrt(rate * (1 - rate) * (1 / customers + 1 / nullif(others, 0)))
order by own_rate{{ "" if sign < 0 else " desc" }}, name
limit 1
{%- endmacro -%}
