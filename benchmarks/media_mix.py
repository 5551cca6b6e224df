"""Fit the recovery files beside PyMC-Marketing, and print the table of the book's benchmark page.

Run it on a machine that is doing nothing else.
"""

import argparse
import csv
import gzip
import math
import re
import shutil
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

from measuring import measure, query

SETTINGS = ["--set", "kpi=y", "--set", "channels=x*", "--set", "controls=c*"]


def contribution_error(marketkit: Path, project: Path, truth: Path) -> float:
    """For each channel and geo, the RMSE of the posterior mean over the mean of the truth; then the mean of those."""
    rows = query(marketkit, project, "select date, lower(geo), channel, mean from channel_contributions")
    fitted = {(date, geo, channel): float(mean or 0) for date, geo, channel, mean in rows}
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
    wall, ess, seconds = created.seconds + to_roi.seconds, fit["min_ess_bulk"], fit["sampling_seconds"]
    return (
        f"{wall:.1f} | {wall + rest.seconds:.1f} | {max(to_roi.gigabytes, rest.gigabytes):.2f} | {ess:.0f} "
        f"| {ess / seconds:.1f} | {contribution_error(marketkit, project, truth):.3f}"
    )


def theirs(python: Path, script: Path, data: Path, truth: Path) -> str:
    run = measure(python, script, data, truth)
    _, seconds, ess, error = map(float, re.findall(r"\d[\d.]*", run.output.strip().splitlines()[-1]))
    return f"{run.seconds:.1f} | | {run.gigabytes:.2f} | {ess:.0f} | {ess / seconds:.1f} | {error:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="files such as recovery_small.csv, each beside its _truth")
    parser.add_argument("--peer", type=Path, nargs=2, metavar=("PYTHON", "SCRIPT"), help="also run the peer")
    parser.add_argument("--marketkit", type=Path, default=Path("target/release/marketkit"))
    arguments = parser.parse_args()
    print("| data | program | seconds to ROAS | whole job | peak GB | least ESS | ESS a second | error |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for data in (path.resolve() for path in arguments.files):
            name, truth = data.name.split(".")[0], data.with_name(data.name.replace(".csv", "_truth.csv"))
            print(f"| {name} | marketkit | {ours(arguments.marketkit.resolve(), data, truth, Path(folder, name))} |")
            if arguments.peer:
                print(f"| {name} | PyMC-Marketing | {theirs(arguments.peer[0], arguments.peer[1], data, truth)} |")


if __name__ == "__main__":
    main()
