with latest as (select * from mrr_retention where is_complete order by month desc limit 1),
usual as (
  select sum(churned_customers) / sum(customers_before) as usual_rate
  from (select *, lag(customers) over (order by month) as customers_before from mrr_retention)
  where month < (select month from latest) and month >= (select dateadd('month', -12, month) from latest) and customers_before > 0
)
select 1 as rank, 'Check that the file has the cancelled subscriptions too. None of these ever ends, so churn is zero and earlier months may be too low.' as advice
from subscription_terms
having count(*) > 0 and count(ended_on) = 0
union all
-- Three standard errors above what the twelve months before would give.
select 2, concat('Find out why ', churned_customers, ' customers left in ', strftime(month, '%B %Y'), '. At the usual rate it would have been about ', cast(expected as integer), '.')
from (select *, usual_rate * churned_customers / nullif(customer_churn_rate, 0) as expected from latest cross join usual)
where churned_customers >= 5 and churned_customers > expected + 3 * sqrt(expected) + 1
union all
select 3, concat('Work on churn before you spend more on acquisition. Existing customers'' revenue falls by ', cast(100 * (1 - yearly_net_retention) as integer),
                 '% in a year, which new ones must first make up.')
from latest
where yearly_net_retention < 0.95
union all
select 4, concat('Talk to the customers whose subscriptions end after ', strftime(as_of_date(), '%Y-%m-%d'), ' (', count(distinct customer_id),
                 ' in subscription_terms); they still count here. If the file is newer than that day, give its date with `run --as-of`.')
from subscription_terms
where outcome = 'counted' and ended_on > as_of_date()
having count(*) > 0
order by rank
