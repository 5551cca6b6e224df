"""Time the Python package beside Rust, a Parquet read, and pandas with scikit-learn.

Run it with a Python that has the package and those in peers/requirements.txt, on a machine that is doing nothing else.
"""

import argparse
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
import polars as pl
from bench import PEERS
from measuring import measure

import marketkit as mk

sys.path.append(str(PEERS))
from clustering import CLUSTERS, MEASURES, cluster_labels  # noqa: E402
from rfm_pandas import scores  # noqa: E402

IMPORT = "import time; started = time.perf_counter(); import marketkit; print(time.perf_counter() - started)"


def seconds(work: Callable[[], object], repeats: int = 7) -> float:
    def once() -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return statistics.median(once() for _ in range(repeats))


def show(work: str, against: str, ours: float, theirs: float) -> None:
    print(f"| {work} | {against} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} |", flush=True)


def stage(example: Path, file: Path) -> None:
    orders = pl.read_parquet(file)
    theirs = float(measure(example, "rfm", "{}", file).output)
    show("the stage `rfm` on a Polars frame", "`call` in Rust", seconds(lambda: mk.stages.rfm(input=orders)), theirs)


def table(file: Path, scratch: Path) -> None:
    shop = mk.run("rfm", orders=file, k=CLUSTERS, dir=scratch / "shop")
    for name in ("orders", "customer_rfm"):
        copy = scratch / f"{name}.parquet"
        shop.table(name).write_parquet(copy)
        ours, theirs = seconds(partial(shop.table, name)), seconds(partial(pl.read_parquet, copy))
        show(f'`table("{name}")`', "`polars.read_parquet`", ours, theirs)


def clusters(file: Path) -> None:
    orders = pd.read_parquet(file)

    def ours() -> object:
        return mk.stages.kmeans(input=mk.stages.rfm(input=orders).table, features=MEASURES, floor=0, k=CLUSTERS)

    theirs = seconds(lambda: cluster_labels(scores(orders)[MEASURES]), repeats=3)
    show("`rfm` and `kmeans` on a pandas frame", "pandas and scikit-learn", seconds(ours, repeats=3), theirs)


def main(arguments: argparse.Namespace, scratch: Path) -> None:
    warnings.simplefilter("ignore", mk.MarketkitWarning)
    imports = statistics.median(float(measure(sys.executable, "-c", IMPORT).output) for _ in range(7))
    print(f"The import takes {imports:.3f} s.\n\n| work | compared with | seconds | their seconds | ratio |")
    measure(sys.executable, PEERS / "simulate_inputs.py", scratch, "--rows", str(arguments.rows))
    stage(arguments.example.resolve(), scratch / "orders.parquet")
    table(scratch / "orders.parquet", scratch)
    clusters(scratch / "orders.parquet")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--example", type=Path, default=Path("target/release/examples/call"))
    parser.add_argument("--rows", type=int, default=10_000_000)
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args(), Path(folder))
