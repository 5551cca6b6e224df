"""Fail unless our result is the peer's: check_against_peer.py RESULT OUR_CSV PEER_OUTPUT_FOLDER."""

import sys
from pathlib import Path

import polars as pl

FEATURES = ["recency_days", "frequency", "monetary"]


def require_same(ours: pl.DataFrame, theirs: pl.DataFrame, keys: list[str], tolerances: dict[str, pl.Expr]) -> None:
    """A row or a value that only one side has is a difference too."""
    if ours.height != theirs.height or ours.is_empty():
        sys.exit(f"marketkit has {ours.height:,} rows, and the peer {theirs.height:,}")
    both = ours.join(theirs, on=keys, how="full", suffix="_peer", coalesce=True)
    for name, tolerance in tolerances.items():
        close = (pl.col(name) - pl.col(f"{name}_peer")).abs() <= tolerance
        wrong = both.filter(~close.fill_null(False)).select(*keys, name, f"{name}_peer")
        if wrong.height:
            sys.exit(f"{name} differs from the peer's in {wrong.height:,} rows, such as {wrong.row(0, named=True)}")


def inertia(customers: pl.DataFrame) -> float:
    """On the peer's features: ln(1 + x) of values clipped at 0, standardised."""
    logs = pl.col(FEATURES).cast(pl.Float64).clip(lower_bound=0).log1p()
    squares = (logs - logs.mean().over("cluster")) ** 2 / logs.var(ddof=0)
    return float(sum(customers.select(squares.sum()).row(0)))


def rfm(ours: pl.DataFrame, peer: Path) -> None:
    clusters = pl.read_parquet(peer / "customer_clusters.parquet")
    theirs = pl.read_parquet(peer / "customer_rfm.parquet").join(clusters, on="customer_id")
    # The peer adds money up in floats.
    tolerances = {"recency_days": pl.lit(0), "frequency": pl.lit(0), "monetary": pl.lit(0.001)}
    require_same(ours, theirs, ["customer_id"], tolerances)
    if ours["cluster"].has_nulls() or ours["cluster"].n_unique() != theirs["cluster"].n_unique():
        sys.exit(f"marketkit does not put every buyer in one of {theirs['cluster'].n_unique()} clusters")
    own, other = inertia(ours), inertia(theirs)
    if not own <= 1.01 * other:
        sys.exit(f"our inertia of {own:,.0f} is more than 1% above the peer's {other:,.0f}")


def attribution(ours: pl.DataFrame, peer: Path) -> None:
    tolerances = {name: 1e-6 * pl.col(f"{name}_peer").abs() for name in ("conversions", "value")}
    require_same(ours, pl.read_csv(peer / "channel_credit.csv"), ["model", "channel"], tolerances)


def cohorts(ours: pl.DataFrame, peer: Path) -> None:
    # The peer has no row where nothing happened.
    filled = ours.filter((pl.col("buyers") != 0) | (pl.col("revenue") != 0))
    tolerances = {"buyers": pl.lit(0), "revenue": pl.lit(0.001)}
    require_same(filled, pl.read_csv(peer / "cohorts.csv"), ["cohort", "age"], tolerances)


def customer_cohorts(ours: pl.DataFrame, peer: Path) -> None:
    days = pl.col("days_to_second_purchase").fill_null(-1)
    theirs = pl.read_parquet(peer / "customer_cohorts.parquet").with_columns(days, pl.col("cohort").cast(pl.String))
    require_same(ours.with_columns(days), theirs, ["customer_id", "cohort"], {"days_to_second_purchase": pl.lit(0)})


if __name__ == "__main__":
    checks = {check.__name__: check for check in (rfm, attribution, cohorts, customer_cohorts)}
    checks[sys.argv[1]](pl.read_csv(sys.argv[2]), Path(sys.argv[3]))
