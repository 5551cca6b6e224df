-- The four weeks before count only if the data covers them all.
select if(ordered_at >= (select max(day) - 27 from rfm_sales_days), 'Last 4 weeks', 'the 4 weeks before') as period,
       count(distinct customer_id) filter (where amount > 0) as buyers
from order_totals
where ordered_at >= (select max(day) - if(max(day) - min(day) >= 55, 55, 27) from rfm_sales_days)
group by 1
order by max(ordered_at)
