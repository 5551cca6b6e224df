"""Make a simulator's CSV file more like an export: long text ids, spare columns, and a file for each month.

The rows of the last day, or of any day from `--last-day` on, go to a file beside the folder.
"""

import argparse
import hashlib
from pathlib import Path

import polars as pl

IDS = ["customer_id", "anonymous_id", "person_id", "lead_id", "order_id", "conversion_id", "subscription_id"]
SPARE_COLUMNS = 6


def with_long_ids(rows: pl.DataFrame) -> pl.DataFrame:
    for name in set(IDS) & set(rows.columns):
        ids = rows[name].drop_nulls().unique()
        digests = [hashlib.md5(own.encode()).hexdigest() for own in ids]
        rows = rows.with_columns(pl.col(name).replace(ids, digests))
    return rows


def main(arguments: argparse.Namespace) -> None:
    rows = with_long_ids(pl.read_csv(arguments.file, infer_schema=False))
    arguments.folder.mkdir(parents=True)
    if not arguments.time:
        rows.write_csv(arguments.folder / "all.csv")
        return
    notes = (pl.format("note {}", pl.int_range(pl.len()) % 7**number) for number in range(1, SPARE_COLUMNS + 1))
    rows = rows.with_columns(note.alias(f"note_{letter}") for letter, note in zip("abcdef", notes, strict=True))
    day = pl.col(arguments.time).str.head(10)
    last = arguments.last_day or rows.select(day.max()).item()
    rows.filter(day >= last).write_csv(arguments.folder.with_suffix(".csv"))
    for (month,), own in rows.filter(day < last).group_by(day.str.head(7).alias("month")):
        own.write_csv(arguments.folder / f"{month}.csv")
    print(last)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--time", help="the column that dates the rows; without it, only the ids change")
    parser.add_argument("--last-day")
    main(parser.parse_args())
