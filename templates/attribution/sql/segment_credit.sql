select t.model, coalesce(s.segment, '(no segment)') as segment, t.channel, sum(t.conversions) as conversions, sum(t.value) as value
from touch_credit as t
left join conversion_segments as s on s.customer_id = t.customer_id
group by 1, 2, 3
