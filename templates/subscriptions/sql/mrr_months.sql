select date(start) as month, last_day(start) <= as_of_date() as is_complete
from (
  select unnest(generate_series(first_month, as_of_date(), interval '1 month')) as start
  from (select date_trunc('month', min(paid_from)) as first_month from subscription_terms where outcome in ('counted', 'starts and ends within a month'))
)
