"""Time the rfm template beside its peers, and print the tables of the book's benchmark page.

Run it with a Python that has the peers' packages, on a machine that is doing nothing else.
"""

import argparse
import itertools
import math
import random
import re
import shutil
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from measuring import Measured, measure, median_seconds, query

CLUSTERS = 6
DAYS_IN_INPUT = 730
NEXT_DAY = "2025-12-31"


@dataclass(frozen=True)
class Bench:
    marketkit: Path
    peers: Path
    folder: Path
    repeats: int

    @property
    def project(self) -> Path:
        return self.folder / "project"

    def first_run(self, orders: Path, *flags: str) -> Measured:
        shutil.rmtree(self.project, ignore_errors=True)
        arguments = ["--data", f"orders={orders}", "--set", f"k={CLUSTERS}", *flags, "--run"]
        return measure(self.marketkit, "new", "rfm", self.project, *arguments)

    def run(self) -> Measured:
        return measure(self.marketkit, "-C", self.project, "run")

    def query(self, sql: str) -> list[list[str]]:
        return query(self.marketkit, self.project, sql)

    def inertia(self) -> float:
        """Of our clusters, on the peer's features: ln(1 + x) of values clipped at 0, standardised."""
        rows = self.query(
            "select cluster, recency_days, frequency, monetary "
            "from customer_clusters join customer_rfm using (customer_id)"
        )
        total = 0.0
        for feature in (1, 2, 3):
            clusters: defaultdict[str, list[float]] = defaultdict(list)
            for row in rows:
                clusters[row[0]].append(math.log1p(max(float(row[feature]), 0)))
            within = sum(len(values) * statistics.pvariance(values) for values in clusters.values())
            total += within / statistics.pvariance([value for values in clusters.values() for value in values])
        return total


def beside_peers(bench: Bench) -> None:
    print("| input | program | seconds | peak GB | inertia |\n|---|---|--:|--:|--:|")
    for orders in (bench.folder / "orders.csv", bench.folder / "orders.parquet"):
        runs: defaultdict[str, list[Measured]] = defaultdict(list)
        for _ in range(bench.repeats):
            for engine in ("duckdb", "polars", "pandas"):
                runs[engine].append(measure(sys.executable, bench.peers / "rfm.py", engine, orders, bench.folder))
            runs["marketkit"].append(bench.first_run(orders))
            runs["marketkit, nothing new"].append(bench.run())
        for name, measured in runs.items():
            printed = re.findall(r"inertia (\d+)", measured[0].output)
            inertia = f"{bench.inertia():,.0f}" if name == "marketkit" else "".join(f"{int(n):,}" for n in printed)
            peak = max(run.gigabytes for run in measured)
            print(f"| {orders.suffix[1:]} | {name} | {median_seconds(measured):.2f} | {peak:.2f} | {inertia} |")


def one_more_day(bench: Bench) -> None:
    exports = bench.folder / "exports"
    first_runs, next_runs = [], []
    for _ in range(bench.repeats):
        shutil.rmtree(exports, ignore_errors=True)
        exports.mkdir()
        (exports / "history.csv").symlink_to(bench.folder / "orders.csv")
        first_runs.append(bench.first_run(exports, "--set", "freeze=true"))
        orders = int(bench.query("select count(*) from orders")[0][0])
        generator = random.Random(1)
        lines = [
            f"{orders + line},C{generator.randrange(orders // 10)},{NEXT_DAY} 12:00:00,{generator.uniform(5, 90):.2f}\n"
            for line in range(orders // DAYS_IN_INPUT)
        ]
        (exports / "next-day.csv").write_text("order_id,customer_id,ordered_at,amount\n" + "".join(lines))
        next_runs.append(bench.run())
    first, later = median_seconds(first_runs), median_seconds(next_runs)
    print(f"\nOne more day, frozen: {later:.2f} s after a first run of {first:.2f} s ({later / first:.0%}).")


def nightly_runs(bench: Bench) -> Iterator[Measured]:
    """Each run loads a new file of 20 orders from 200 customers, so history grows and the rest barely does."""
    exports = bench.folder / "exports"
    shutil.rmtree(exports, ignore_errors=True)
    exports.mkdir(parents=True)
    generator = random.Random(1)
    for run in itertools.count():
        day = time.strftime("%F", time.gmtime(1_640_995_200 + run * 86_400))
        customers = list(range(200)) if run == 0 else generator.choices(range(200), k=20)
        lines = [
            f"{run * 1000 + line:08},C{customer},{day},{generator.randint(5, 90)}\n"
            for line, customer in enumerate(customers)
        ]
        (exports / f"{day}.csv").write_text("order_id,customer_id,ordered_at,amount\n" + "".join(lines))
        yield bench.run() if run else bench.first_run(exports, "--set", "freeze=true")


def thousand_runs(bench: Bench) -> None:
    """An old and a young project take turns, so that a change in the machine's speed meets both."""
    old = itertools.islice(nightly_runs(replace(bench, folder=bench.folder / "old")), 994, 1_005)
    young = itertools.islice(nightly_runs(replace(bench, folder=bench.folder / "young")), 4, 15)
    late, early = (median_seconds(list(runs)) for runs in zip(*zip(old, young, strict=True), strict=True))
    print(f"Runs 5 to 15: {early:.3f} s. Runs 995 to 1,005: {late:.3f} s ({late / early:.2f} times).")


def main() -> None:
    parts = {"peers": beside_peers, "day": one_more_day, "runs": thousand_runs}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", type=Path, help="the folder with make_inputs.py and rfm.py")
    parser.add_argument("folder", type=Path, help="a folder for inputs and projects; it needs 3 GB")
    parser.add_argument("--marketkit", type=Path, default=Path("target/release/marketkit"))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    bench = Bench(arguments.marketkit.resolve(), arguments.peers, arguments.folder.resolve(), arguments.repeats)
    if not (bench.folder / "orders.csv").exists():
        measure(sys.executable, bench.peers / "make_inputs.py", bench.folder)
    for name, part in parts.items():
        if arguments.only in (None, name):
            part(bench)


if __name__ == "__main__":
    main()
