"""Makes customer_rfm, customer_clusters, segment_profiles, cluster_profiles, rfm_sales_days and top_customers.

Leaves out the scores of 90 days before, the moves between segments, the segment New and the clusters' names. The grid
goes by the rank of recency, where the template's goes by how overdue someone is.

peer: select count(*), sum(recency_days), sum(frequency), sum(monetary) from customer_rfm
marketkit: select count(*), sum(recency_days), sum(frequency), sum(monetary) from customer_rfm where frequency > 0
"""

import duckdb
from clustering import MEASURES, cluster_labels
from rfm_duckdb import SCORES

CUSTOMERS = f"""
create table order_lines as
select customer_id, order_id, ordered_at, amount
from read_csv('orders/*.csv', types = {{amount: 'decimal(18, 2)'}})
where customer_id is not null;

create table result.customer_rfm as
select *, [['Lost', 'Lost', 'At risk', 'At risk', 'Cannot lose'],
           ['Hibernating', 'Hibernating', 'At risk', 'At risk', 'Cannot lose'],
           ['Cooling', 'Cooling', 'Need attention', 'Loyal', 'Loyal'],
           ['Occasional', 'Promising', 'Promising', 'Loyal', 'Champions'],
           ['Occasional', 'Promising', 'Promising', 'Champions', 'Champions']][r_score::int][f_score::int] as segment
from ({SCORES})
"""
PROFILE = "count(*) as customers, sum(monetary) as revenue, median(columns(['recency_days', 'frequency', 'monetary']))"
SUMMARIES = f"""
create table result.customer_clusters as select customer_id, cluster from clustered;
create table result.segment_profiles as select segment, {PROFILE} from customer_rfm group by segment;
create table result.cluster_profiles as select cluster, {PROFILE} from clustered group by cluster;
create table result.top_customers as from customer_rfm order by monetary desc limit 10;

create table result.rfm_sales_days as
select day, sum(total) as revenue, count_if(total > 0) as purchases
from (select min(ordered_at)::date as day, sum(amount) as total from order_lines group by customer_id, order_id)
group by day
"""


def main() -> None:
    duckdb.execute(CUSTOMERS)
    customers = duckdb.execute(f"select customer_id, {', '.join(MEASURES)} from customer_rfm").df()
    labels = cluster_labels(customers[MEASURES], clusters=5)
    duckdb.register("clustered", customers.assign(cluster=labels))
    duckdb.execute(SUMMARIES)
