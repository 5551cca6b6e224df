select month, row_number() over (partition by month order by users desc, country) as place, country, users
from monthly_users
qualify place <= 10
order by month, place
