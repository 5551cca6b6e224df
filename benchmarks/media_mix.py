"""Fit files with known contributions beside PyMC-Marketing, and print the table of the book's benchmark page.

Run it on a machine that is doing nothing else.
"""

import argparse
import csv
import gzip
import json
import math
import shutil
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from bench import PEERS
from measuring import measure, query

SETTINGS = ["--set", "kpi=y", "--set", "channels=x*", "--set", "controls=c*"]


def contribution_error(rows: list[list[str]], truth: Path) -> float:
    """For each channel and geo, the RMSE of the posterior mean over the mean of the truth; then the mean of those."""
    fitted = {(date, geo.lower(), channel): float(mean or 0) for date, geo, channel, mean in rows}
    pairs: defaultdict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
    with gzip.open(truth, "rt") if truth.suffix == ".gz" else truth.open() as lines:
        for row in csv.DictReader(lines):
            date, geo = row["date"][:10], row["geo"].lower()
            for channel in (name for name in row if name.startswith("x")):
                pairs[geo, channel].append((float(row[channel]), fitted[date, geo, channel]))
    means = [(own, statistics.fmean(true for true, _ in own)) for own in pairs.values()]
    errors = (math.sqrt(statistics.fmean((a - b) ** 2 for a, b in own)) / mean for own, mean in means if mean > 0)
    return statistics.fmean(errors)


def ours(marketkit: Path, data: Path, truth: Path, project: Path) -> str:
    shutil.rmtree(project, ignore_errors=True)
    created = measure(marketkit, "new", "media-mix", project, "--data", f"media={data}", *SETTINGS)
    to_roi = measure(marketkit, "-C", project, "run", "--select", "channel_roi")
    rest = measure(marketkit, "-C", project, "run")
    fit = {name: float(value) for name, value in query(marketkit, project, "select name, value from fit_diagnostics")}
    if not fit["converged"]:
        raise SystemExit(f"{data} has not converged")
    contributions = query(marketkit, project, "select date, geo, channel, mean from channel_contributions")
    wall, ess, seconds = created.seconds + to_roi.seconds, fit["min_ess_bulk"], fit["sampling_seconds"]
    return (
        f"{wall:.1f} | {wall + rest.seconds:.1f} | {max(to_roi.gigabytes, rest.gigabytes):.2f} | {ess:.0f} "
        f"| {ess / seconds:.1f} | {contribution_error(contributions, truth):.3f}"
    )


def theirs(python: Path, data: Path, truth: Path, output: Path) -> str:
    started = time.time()
    run = measure(python, PEERS / "pymc_marketing_fit.py", data, output)
    fit = json.loads((output / "fit.json").read_text())
    with (output / "contributions.csv").open(newline="") as file:
        error = contribution_error(list(csv.reader(file))[1:], truth)
    wall, ess, seconds = fit["fitted_at"] - started, fit["min_ess_bulk"], fit["sampling_seconds"]
    return f"{wall:.1f} | | {run.gigabytes:.2f} | {ess:.0f} | {ess / seconds:.1f} | {error:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="each NAME.csv, beside its NAME_truth.csv")
    parser.add_argument(
        "--peer", type=Path, metavar="PYTHON", help="a Python with pymc-marketing and nutpie, to run them too"
    )
    parser.add_argument("--marketkit", type=Path, default=Path("target/release/marketkit"))
    arguments = parser.parse_args()
    print("| data | program | seconds to ROAS | whole job | peak GB | lowest ESS | ESS a second | error |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for data in (path.resolve() for path in arguments.files):
            name, truth = data.name.split(".")[0], data.with_name(data.name.replace(".csv", "_truth.csv"))
            print(f"| {name} | marketkit | {ours(arguments.marketkit.resolve(), data, truth, Path(folder, name))} |")
            if arguments.peer:
                print(f"| {name} | PyMC-Marketing | {theirs(arguments.peer, data, truth, Path(folder))} |")


if __name__ == "__main__":
    main()
