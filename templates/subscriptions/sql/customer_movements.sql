with changes as (
  select customer_id, month, sum(arr_before) as arr_before, sum(arr) as arr
  from (
    select customer_id, month, 0 as arr_before, arr from customer_mrr
    union all
    select customer_id, date(dateadd('month', 1, month)), arr, 0 from customer_mrr where month < date_trunc('month', as_of_date())
  )
  group by customer_id, month
)
select customer_id, month,
       case when month = min(month) over (partition by customer_id) then 'new'
            when arr_before = 0 then 'reactivation'
            when arr = 0 then 'churn'
            when arr > arr_before then 'expansion'
            else 'contraction' end as movement,
       cast((arr - arr_before) / 12 as decimal(38, 6)) as mrr_change, arr - arr_before as arr_change
from changes
where arr <> arr_before
