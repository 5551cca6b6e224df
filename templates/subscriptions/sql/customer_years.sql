select before.customer_id, before.month, before.arr as arr_before, coalesce(later.arr, 0) as arr
from (select customer_id, date(dateadd('month', 12, month)) as month, arr from customer_mrr) as before
left join customer_mrr as later on later.customer_id = before.customer_id and later.month = before.month
where before.month <= as_of_date()
