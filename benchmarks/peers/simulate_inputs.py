"""Simulate two years of orders, touches and conversions, and write each as CSV and as Parquet.

The generator is seeded, so one number of rows always gives the same files.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

DAY = 86_400
FIRST_SECOND = 1_704_067_200  # 2024-01-01, in Unix time
DAYS = 730
ROWS_PER_CUSTOMER = 10
TOUCHES_PER_CONVERSION = 20
CHANNELS = 12
REFUND_SHARE = 0.02
MEAN_DAYS_TO_CONVERT = 3


def weighted_draws(random: np.random.Generator, weights: NDArray[np.float64], rows: int) -> NDArray[np.int64]:
    """Indices into `weights`, each as often as its weight suggests, in random order."""
    counts = random.multinomial(rows, weights / weights.sum())
    return random.permutation(np.repeat(np.arange(len(weights)), counts))


def events(random: np.random.Generator, rows: int) -> pl.DataFrame:
    """Who and when, in order of time. Activity is skewed: most customers are seen a few times, and some very often."""
    activity = random.standard_gamma(0.6, max(rows // ROWS_PER_CUSTOMER, 1))
    seconds = random.integers(FIRST_SECOND, FIRST_SECOND + DAYS * DAY, rows)
    seconds.sort()
    frame = pl.DataFrame({"customer": weighted_draws(random, activity, rows), "second": seconds})
    return frame.select("second", customer_id=pl.format("C{}", "customer"))


def timestamp(name: str) -> pl.Expr:
    return (pl.col("second") * 1_000_000).cast(pl.Datetime("us")).alias(name)


def money(random: np.random.Generator, median: float, log_spread: float, rows: int) -> NDArray[np.float64]:
    cents = np.ceil(100 * median * np.exp(log_spread * random.standard_normal(rows)))
    return np.asarray(cents / 100)


def orders(random: np.random.Generator, rows: int) -> pl.DataFrame:
    signs = np.where(random.random(rows) < REFUND_SHARE, -1, 1)
    amounts = pl.Series("amount", signs * money(random, median=33, log_spread=0.9, rows=rows))
    ids = pl.int_range(rows).alias("order_id")
    return events(random, rows).select(ids, "customer_id", timestamp("ordered_at"), amounts)


def touches(random: np.random.Generator, rows: int) -> pl.DataFrame:
    """The channels' sizes follow Zipf's law."""
    names = pl.Series("channel", [f"channel_{number:02}" for number in range(CHANNELS)])
    channels = weighted_draws(random, np.reciprocal(np.arange(1.0, CHANNELS + 1)), rows)
    return events(random, rows).select("customer_id", timestamp("touched_at"), names.gather(channels))


def conversions(random: np.random.Generator, all_touches: pl.DataFrame) -> pl.DataFrame:
    """Each follows a touch that is picked at random."""
    rows = all_touches.height // TOUCHES_PER_CONVERSION
    causes = all_touches[random.choice(all_touches.height, rows, replace=False)]
    waits = pl.Series(random.exponential(MEAN_DAYS_TO_CONVERT * DAY, rows)).cast(pl.Int64)
    timed = causes.select("customer_id", second=pl.col("touched_at").dt.epoch("s") + waits)
    values = pl.Series("value", money(random, median=55, log_spread=0.7, rows=rows))
    ids = pl.int_range(rows).alias("conversion_id")
    return timed.sort("second", "customer_id").select(ids, "customer_id", timestamp("converted_at"), values)


def save(frame: pl.DataFrame, stem: Path) -> None:
    frame.write_csv(stem.with_suffix(".csv"), datetime_format="%Y-%m-%d %H:%M:%S", float_precision=2)
    frame.write_parquet(stem.with_suffix(".parquet"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=10_000_000, help="orders, and touches")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(1)
    save(orders(random, arguments.rows), arguments.folder / "orders")
    all_touches = touches(random, arguments.rows)
    save(all_touches, arguments.folder / "touches")
    save(conversions(random, all_touches), arguments.folder / "conversions")


if __name__ == "__main__":
    main()
