-- Gross retention counts losses alone, and net retention growth too. The yearly ones follow the customers of twelve months before.
with counts as (
  select month, count(*) as customers from customer_mrr group by month
), lost as (
  select month, count(*) as churned_customers from customer_movements where movement = 'churn' group by month
), yearly as (
  select month, sum(least(arr, arr_before)) / sum(arr_before) as yearly_gross_retention, sum(arr) / sum(arr_before) as yearly_net_retention
  from customer_years
  group by month
), months as (
  select m.*, coalesce(customers, 0) as customers, coalesce(churned_customers, 0) as churned_customers,
         nullif(lag(coalesce(customers, 0)) over (order by month), 0) as customers_before, nullif(lag(mrr) over (order by month), 0) as mrr_before
  from mrr_movements as m
  left join counts using (month)
  left join lost using (month)
)
select month, mrr, customers, churned_customers, churned_customers / customers_before as customer_churn_rate,
       (mrr_before + contraction + churn) / mrr_before as gross_retention,
       (mrr_before + expansion + contraction + churn) / mrr_before as net_retention,
       yearly_gross_retention, yearly_net_retention, is_complete
from months
left join yearly using (month)
order by month
