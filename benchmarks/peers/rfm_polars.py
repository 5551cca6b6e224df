"""RFM in Polars, then k-means: rfm_polars.py ORDERS OUTPUT_FOLDER."""

import sys
from pathlib import Path

import polars as pl
from clustering import MEASURES, cluster_labels


def quintile(measure: pl.Expr) -> pl.Expr:
    return (measure.rank("max") * 5 / pl.len()).ceil()


def scores(lines: pl.LazyFrame) -> pl.LazyFrame:
    totals = lines.group_by("order_id", "customer_id").agg(pl.min("ordered_at"), pl.sum("amount"))
    purchased_at = pl.when(pl.col("amount") > 0).then("ordered_at")
    customers = totals.group_by("customer_id").agg(
        last_order=pl.max("ordered_at"),
        last_purchase=purchased_at.max(),
        frequency=purchased_at.count(),
        monetary=pl.sum("amount"),
    )
    recency = pl.max("last_order").dt.date() - pl.col("last_purchase").dt.date()
    buyers = customers.with_columns(recency_days=recency.dt.total_days()).drop_nulls("recency_days")
    return buyers.select(
        "customer_id",
        *MEASURES,
        r_score=quintile(-pl.col("recency_days")),
        f_score=quintile(pl.col("frequency")),
        m_score=quintile(pl.col("monetary")),
    )


def main(orders: Path, output: Path) -> None:
    if orders.suffix == ".parquet":
        lines = pl.scan_parquet(orders)
    else:
        lines = pl.scan_csv(orders, schema_overrides={"ordered_at": pl.Datetime})
    customers = scores(lines).collect()
    customers.write_parquet(output / "customer_rfm.parquet")
    labels = cluster_labels(customers[MEASURES].to_numpy())
    customers.select("customer_id", pl.Series("cluster", labels)).write_parquet(output / "customer_clusters.parquet")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
