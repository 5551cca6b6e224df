{%- set kinds = ["new", "reactivation", "expansion", "contraction", "churn"] -%}
with yearly as (
  select month, is_complete,
         {%- for kind in kinds %}
         sum(if(movement = '{{ kind }}', arr_change, 0)) as {{ kind }}_arr,
         {%- endfor %}
         sum(sum(coalesce(arr_change, 0))) over (order by month) - sum(coalesce(arr_change, 0)) as opening_arr
  from mrr_months
  left join customer_movements using (month)
  group by month, is_complete
), levels as (
  -- Twelfths are taken of the total after each movement, so that their rounding cannot add up.
  select month, is_complete, cast(opening_arr / 12 as decimal(38, 6)) as opening
         {%- for kind in kinds %},
         cast((opening_arr + {{ kinds[:loop.index] | join("_arr + ") }}_arr) / 12 as decimal(38, 6)) as after_{{ kind }}
         {%- endfor %}
  from yearly
)
select month, after_new - opening as "new", after_reactivation - after_new as reactivation, after_expansion - after_reactivation as expansion,
       after_contraction - after_expansion as contraction, after_churn - after_contraction as churn, after_churn as mrr, is_complete
from levels
order by month
