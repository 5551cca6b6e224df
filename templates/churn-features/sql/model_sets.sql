select f.*, s.probability as churn_probability, if(f.part = 'current', v.lifetime_value, null) as lifetime_value
from scaled_features as f
left join churn_scores as s on s.customer_id = f.customer_id and s.part = f.part
left join customer_value as v on v.customer_id = f.customer_id
