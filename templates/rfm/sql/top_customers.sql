select customer_id, segment, frequency as purchases, round(monetary, 2) as net_spend
from customer_rfm
order by monetary desc, customer_id
limit 10
