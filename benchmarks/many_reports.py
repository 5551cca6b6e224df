"""A folder of many small ad reports, from `new` to loaded, beside DuckDB."""

import random
import sys
from collections.abc import Iterator
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

from bench import Bench
from measuring import Command, Measured, timed
from table import Comparison, Row, Target

FILES = 1_000
CAMPAIGNS = 1_000
HEADER = "Day,Campaign status,Campaign,Currency code,Cost,Impr.,Clicks,Conversions,Conv. value"
PEER = """
import sys, duckdb
reports = f"read_csv('{sys.argv[1]}/*.csv', skip = 2, union_by_name = true, types = {{'Day': 'varchar'}})"
duckdb.sql(f"copy (from {reports} where Day not like 'Total%') to '{sys.argv[2]}'")
"""


def write_reports(folder: Path) -> Decimal:
    """One Google Ads report for each day. Returns their spend."""
    draw, total = random.Random(1), 0
    for number in range(FILES):
        day = date(2023, 1, 1) + timedelta(days=number)
        cents = [draw.randrange(90_000) for _ in range(CAMPAIGNS)]
        lines = [
            f"{day},Enabled,Ads {campaign},EUR,{cost / 100:.2f},{cost * 3},{cost // 70},{cost // 900},{cost / 50}"
            for campaign, cost in enumerate(cents)
        ]
        title = f'Campaign report\n"{day:%B %d, %Y} - {day:%B %d, %Y}"'
        (folder / f"{day}.csv").write_text(
            "\n".join([title, HEADER, *lines, f"Total: Account,,,EUR,{sum(cents) / 100:.2f},,,,\n"])
        )
        total += sum(cents)
    return Decimal(total) / 100


def rows(bench: Bench) -> Iterator[Row]:
    with bench.folder("reports") as folder:
        spend = write_reports(folder)

        def ours() -> Measured:
            bench.delete_project()
            new: Command = [bench.marketkit, "new", "ad-spend", bench.project, "--data", f"ads={folder}"]
            return timed(new, [bench.marketkit, "-C", bench.project, "run", "--select", "ads"])

        turns = [
            (ours(), timed([sys.executable, "-c", PEER, folder, bench.scratch / "ads.parquet"]))
            for _ in range(bench.repeats)
        ]
    if Decimal(bench.export("select sum(spend) from ads").read_text().split()[1]) != spend:
        sys.exit("the spend of the reports is wrong")
    own, theirs = [turn[0] for turn in turns], [turn[1] for turn in turns]
    yield Comparison("1,000 ad reports of 1,000 rows, loaded", "DuckDB", own, theirs, Target(checked="same spend"))
