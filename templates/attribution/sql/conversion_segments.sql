select w.customer_id, coalesce(min(c.segment), '(no segment)') as segment
from (select distinct customer_id from conversion_touches where customer_id is not null) as w
left join customers as c on c.customer_id = w.customer_id
group by w.customer_id
