"""RFM in pandas, then k-means: rfm_pandas.py ORDERS OUTPUT_FOLDER."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from clustering import MEASURES, cluster_labels


def scores(lines: pd.DataFrame) -> pd.DataFrame:
    by_order = lines.groupby(["order_id", "customer_id"], sort=False, as_index=False)
    totals = by_order.agg({"ordered_at": "min", "amount": "sum"})
    days = totals["ordered_at"].dt.floor("D")
    totals["purchase_age"] = (days.max() - days).dt.days.where(totals["amount"] > 0)
    customers = totals.groupby("customer_id", sort=False, as_index=False).agg(
        recency_days=("purchase_age", "min"), frequency=("purchase_age", "count"), monetary=("amount", "sum")
    )
    buyers = customers.dropna().astype({"recency_days": "int64"})
    ranks = (buyers[MEASURES] * [-1, 1, 1]).rank(method="max", pct=True)
    buyers[["r_score", "f_score", "m_score"]] = np.ceil(ranks * 5)
    return buyers


def main(orders: Path, output: Path) -> None:
    customers = scores(
        pd.read_parquet(orders) if orders.suffix == ".parquet" else pd.read_csv(orders, engine="pyarrow")
    )
    customers.to_parquet(output / "customer_rfm.parquet", index=False)
    clusters = customers[["customer_id"]].assign(cluster=cluster_labels(customers[MEASURES]))
    clusters.to_parquet(output / "customer_clusters.parquet", index=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
