-- A subscription runs on a month's last day if it has started by then and ends in a later month.
-- An end after the as-of day is not seen, so the last month is as it stands on that day.
with months as (
  select customer_id, yearly_amount,
         unnest(generate_series(date_trunc('month', paid_from), if(ended_on <= as_of_date(), date_trunc('month', ended_on) - 1, as_of_date()), interval '1 month')) as start
  from subscription_terms
  where outcome = 'counted'
)
select customer_id, date(start) as month, cast(sum(yearly_amount) / 12 as decimal(38, 6)) as mrr, sum(yearly_amount) as arr
from months
group by 1, 2
having sum(yearly_amount) > 0
