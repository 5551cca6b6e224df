"""Make one more day, or large inputs, from the simulated inputs."""

import argparse
import datetime
from pathlib import Path

import polars as pl

TIMES = {"orders": "ordered_at", "touches": "touched_at", "conversions": "converted_at"}
IDS = {"orders": "order_id", "conversions": "conversion_id"}
DAYS = 730
BATCH_ROWS = 1_000_000
HEAVY_CUSTOMER, HEAVY_CONVERSIONS = "HEAVY", 20


def next_day(inputs: Path, out: Path, sources: list[str]) -> None:
    """A day's share of each source's rows, moved to the day after the last row of any."""
    frames = {source: pl.read_parquet(inputs / f"{source}.parquet") for source in sources}
    last = max(frame.select(pl.col(TIMES[source]).max()).item() for source, frame in frames.items())
    day = last.date() + datetime.timedelta(days=1)
    for source, frame in frames.items():
        time = TIMES[source]
        rows = frame.sample(max(frame.height // DAYS, 1), seed=1)
        rows = rows.with_columns(pl.lit(day).dt.combine(pl.col(time).dt.time()).alias(time)).sort(time)
        if source == "conversions":
            # Some of that day's visitors convert, as on the other days.
            visitors = pl.read_csv(out / "touches.csv")["customer_id"]
            rows = rows.with_columns(visitors.sample(rows.height, seed=1))
        if source in IDS:
            rows = rows.with_columns((frame.height + pl.int_range(pl.len())).alias(IDS[source]))
        rows.write_csv(out / f"{source}.csv", datetime_format="%Y-%m-%d %H:%M:%S", float_precision=2)


def enlarge(inputs: Path, out: Path, source: str, copies: int, skew: bool) -> None:
    """Each row becomes `copies` rows in its place, each with ids of its own, so times and ids still ascend."""
    small = pl.scan_csv(inputs / f"{source}.csv", infer_schema=False).with_row_index("row")
    row, copy = pl.col("row").cast(pl.Int64), pl.int_range(pl.len()) % copies
    customer = pl.col("customer_id") + copy.cast(pl.String).str.zfill(len(str(copies - 1)))
    if skew:
        heavy = row % 10 == 0
        if source == "conversions":
            gap = max(small.select(pl.len()).collect().item() // HEAVY_CONVERSIONS, 1)
            heavy = (row % gap == gap // 2) & (row < gap * HEAVY_CONVERSIONS) & (copy == 0)
        customer = pl.when(heavy).then(pl.lit(HEAVY_CUSTOMER)).otherwise(customer)
    ids = [pl.col(IDS[source]).cast(pl.Int64) * copies + copy] if source in IDS else []
    with (out / f"{source}.csv").open("wb") as file:
        for number, batch in enumerate(small.collect_batches(chunk_size=max(BATCH_ROWS // copies, 1))):
            repeated = batch.select(pl.all().gather(pl.int_range(batch.height * copies) // copies))
            repeated.with_columns(*ids, customer_id=customer).drop("row").write_csv(file, include_header=number == 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["day", "large"])
    parser.add_argument("inputs", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("sources", nargs="+", choices=TIMES, help="touches before conversions")
    parser.add_argument("--copies", type=int, default=10)
    parser.add_argument("--skew", action="store_true", help="give one customer a tenth of the orders or touches")
    arguments = parser.parse_args()
    if arguments.kind == "day":
        next_day(arguments.inputs, arguments.out, arguments.sources)
    else:
        for source in arguments.sources:
            enlarge(arguments.inputs, arguments.out, source, arguments.copies, arguments.skew)


if __name__ == "__main__":
    main()
