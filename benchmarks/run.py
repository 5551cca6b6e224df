"""Run marketkit beside its peers, check its results, and print the table of the book's benchmark page.

Run it with a Python that has the packages in peers/requirements.txt, on a machine that is doing nothing else.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import ad_reports
import beside_peers
import floor
import larger_than_memory
import one_more_day
from bench import PEERS, Bench
from measuring import measure
from memory_cap import memory_cap
from table import HEADER, Row

PARTS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "rfm": beside_peers.rfm,
    "cohorts": beside_peers.cohorts,
    "attribution": beside_peers.attribution,
    "reports": ad_reports.beside_duckdb,
    "folder": ad_reports.at_two_sizes,
    "day": one_more_day.rows,
    "large": larger_than_memory.even,
    "skew": larger_than_memory.skewed,
    "start": beside_peers.start,
    "floor": floor.rows,
}
CAPPED = {"large", "skew"}
WITHOUT_INPUTS = {"reports", "folder", "start"}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder for inputs, which are kept, and projects, which are not")
    parser.add_argument("--marketkit", type=Path, default=Path("target/release/marketkit"))
    parser.add_argument("--rows", type=int, default=10_000_000, help="orders, and touches")
    parser.add_argument("--large-rows", type=int, default=100_000_000, help="a multiple of --rows")
    parser.add_argument("--reports", type=int, default=1_000, help="files in the folder of ad reports")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    if not arguments.marketkit.is_file():
        parser.error(f"there is no file {arguments.marketkit}")
    if min(arguments.rows, arguments.large_rows, arguments.reports, arguments.repeats) < 1:
        parser.error("--rows, --large-rows, --reports and --repeats must be at least 1")
    if CAPPED.intersection(arguments.only) and arguments.large_rows % arguments.rows:
        parser.error("--large-rows must be a multiple of --rows")
    return arguments


def make_inputs(bench: Bench) -> None:
    if not bench.inputs.exists():
        # Renamed when complete, so that an interrupted run leaves no half of a file for the next.
        measure(sys.executable, PEERS / "simulate_inputs.py", bench.scratch / "inputs", "--rows", str(bench.rows))
        (bench.scratch / "inputs").rename(bench.inputs)


def main() -> None:
    arguments = parse_arguments()
    if CAPPED.intersection(arguments.only):
        # Where no cap can be set, say so now rather than after the other rows.
        with memory_cap(larger_than_memory.CAP_BYTES) as capped:
            measure(*capped, "true")
    folder = arguments.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=folder) as scratch:
        bench = Bench(
            marketkit=arguments.marketkit.resolve(),
            inputs=folder / f"inputs-{arguments.rows}",
            scratch=Path(scratch),
            rows=arguments.rows,
            large_rows=arguments.large_rows,
            reports=arguments.reports,
            repeats=arguments.repeats,
        )
        if set(arguments.only) - WITHOUT_INPUTS:
            make_inputs(bench)
        print(HEADER, flush=True)
        for name in arguments.only:
            for row in PARTS[name](bench):
                print(row.markdown(), flush=True)


if __name__ == "__main__":
    main()
