select above, concat(above, ' to ', above + 25, '%') as risk, count(*) as buyers, sum(spend_90d) as revenue
from (
  select case when s.probability > 0.75 then 75 when s.probability > 0.5 then 50 when s.probability > 0.25 then 25 else 0 end as above, f.spend_90d
  from customer_features as f
  join (select customer_id, probability from churn_scores where part = 'current') as s on s.customer_id = f.customer_id
  where f.recency_days < 90 and s.probability is not null
    and (select max(value) from model_metrics where name = 'likely_leaks') = 0
)
group by above
order by above desc
