select count(*) as months, sum("new" + reactivation) as won, sum(expansion) as grown, -sum(contraction) as shrunk, -sum(churn) as churned
from (select * from mrr_movements where is_complete order by month desc limit 12)
having count(*) > 1
