select conversion_id, customer_id, converted_at, conversion_count, conversion_value, window_start, window_is_cut,
       max(position) as touch_count,
       datediff('second', min(touched_at), converted_at) / 86400 as days_to_convert
from conversion_touches
group by conversion_id, customer_id, converted_at, conversion_count, conversion_value, window_start, window_is_cut
