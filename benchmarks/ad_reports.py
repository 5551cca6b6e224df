"""The rows for a folder of daily Google Ads reports: beside DuckDB, and at two sizes."""

import datetime
import random
import sys
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

from bench import PEERS, Bench
from beside_peers import in_turns
from measuring import Command, Measured, median_seconds, peak_gigabytes, timed
from table import Comparison, Duration, Row

ROWS_PER_FILE = 1_000
FIRST_DAY = datetime.date(2023, 1, 1)
HEADER = "Day,Campaign,Currency code,Cost,Impr.,Clicks,Conversions"


def write_reports(folder: Path, files: int, days_each: int = 1, full: bool = False) -> Decimal:
    """One report a day, of the last `days_each` days. Returns the spend, with each day as its newest report has it.

    A `full` report also has a date line, two more columns and a total row.
    """
    draw, newest_cents = random.Random(1), {}
    for number in range(files):
        last_day = FIRST_DAY + datetime.timedelta(days=number)
        lines, total = [], 0
        for day in (last_day - datetime.timedelta(days=back) for back in range(days_each)):
            for campaign in range(ROWS_PER_FILE // days_each):
                cents = newest_cents[day, campaign] = draw.randint(9_000, 11_000)
                counts = f"{draw.randint(500, 9_000)},{draw.randint(20, 90)},{draw.randint(0, 9)}"
                more = f",{cents / 50},Enabled" if full else ""
                lines.append(f"{day},Campaign {campaign},USD,{cents / 100:.2f},{counts}{more}")
                total += cents
        if full:
            dates = f'"{last_day - datetime.timedelta(days=days_each - 1):%B %d, %Y} - {last_day:%B %d, %Y}"'
            lines = [
                dates,
                f"{HEADER},Conv. value,Campaign status",
                *lines,
                f"Total: Account,,USD,{total / 100:.2f},,,,,",
            ]
        else:
            lines = [HEADER, *lines]
        (folder / f"{last_day}.csv").write_text("\n".join(["Campaign report", *lines, ""]))
    return Decimal(sum(newest_cents.values())) / 100


def new_and_load(bench: Bench, folder: Path) -> tuple[Command, Command]:
    return (
        [bench.marketkit, "new", "ad-spend", bench.project, "--data", f"ads={folder}"],
        [bench.marketkit, "-C", bench.project, "run", "--select", "ads"],
    )


def require_spend(bench: Bench, table: str, expected: Decimal) -> None:
    found = Decimal(bench.export(f"select sum(spend) from {table}").read_text().split()[1])
    if found != expected:
        sys.exit(f"the spend in {table} is {found}, but the reports have {expected}")


def beside_duckdb(bench: Bench) -> Iterator[Row]:
    with bench.folder("reports") as folder:
        spend = write_reports(folder, bench.reports, full=True)

        def ours() -> Measured:
            bench.delete_project()
            return timed(*new_and_load(bench, folder))

        runs = in_turns(bench, ours, [sys.executable, PEERS / "ad_reports_duckdb.py", folder, bench.scratch])
    require_spend(bench, "ads", spend)
    yield Comparison(f"{bench.reports:,} ad reports of {ROWS_PER_FILE:,} rows, loaded", "DuckDB", *runs)


def at_two_sizes(bench: Bench) -> Iterator[Row]:
    for days_each, kind in [(1, "ad reports"), (5, "ad reports that restate four days")]:
        for files in (max(bench.reports // 10, 1), bench.reports):
            with bench.folder("reports") as folder:
                spend = write_reports(folder, files, days_each)
                new, load = new_and_load(bench, folder)
                rest: Command = [bench.marketkit, "-C", bench.project, "run"]
                phases = {"`new`": new, "loading": load, "the other steps": rest}
                runs: dict[str, list[Measured]] = {phase: [] for phase in phases}
                for _ in range(bench.repeats):
                    bench.delete_project()
                    for phase, command in phases.items():
                        runs[phase].append(timed(command))
            require_spend(bench, "ad_performance", spend)
            for phase, own in runs.items():
                yield Duration(f"{files:,} {kind}: {phase}", median_seconds(own), peak_gigabytes(own))
