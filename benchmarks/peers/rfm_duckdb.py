"""RFM in DuckDB, then k-means: rfm_duckdb.py ORDERS OUTPUT_FOLDER."""

import sys
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]
from clustering import MEASURES, cluster_labels

SCORES = """
with order_totals as (
    select customer_id, cast(min(ordered_at) as date) as ordered_on, sum(amount) as total
    from order_lines
    group by customer_id, order_id
), customers as (
    select customer_id,
           max(ordered_on) as last_order,
           max(case when total > 0 then ordered_on end) as last_purchase,
           count(case when total > 0 then 1 end) as frequency,
           sum(total) as monetary
    from order_totals
    group by customer_id
), measures as (
    select customer_id, (select max(last_order) from customers) - last_purchase as recency_days, frequency, monetary
    from customers
    where last_purchase is not null
)
select customer_id, recency_days, frequency, monetary,
       ceil(cume_dist() over by_recency * 5) as r_score,
       ceil(cume_dist() over by_frequency * 5) as f_score,
       ceil(cume_dist() over by_spend * 5) as m_score
from measures
window by_recency as (order by recency_days desc), by_frequency as (order by frequency), by_spend as (order by monetary)
"""


def main(orders: Path, output: Path) -> None:
    read = duckdb.read_parquet if orders.suffix == ".parquet" else duckdb.read_csv
    read(str(orders)).create_view("order_lines")
    result = duckdb.sql(SCORES)
    assert result is not None
    customers: pa.Table = result.to_arrow_table()
    pq.write_table(customers, output / "customer_rfm.parquet")
    labels = cluster_labels(np.column_stack([customers[name] for name in MEASURES]))
    clusters = pa.table({"customer_id": customers["customer_id"], "cluster": labels})
    pq.write_table(clusters, output / "customer_clusters.parquet")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
