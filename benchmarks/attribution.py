"""Time windows and five rule models beside DuckDB, and the Markov model beside ChannelAttribution.

Run it with a Python that has the peers' packages, on a machine that is doing nothing else.
"""

import argparse
import csv
import math
import shutil
import sys
from pathlib import Path

from measuring import Measured, measure, median_seconds, query

MODELS = "first_touch,last_touch,linear,time_decay,u_shaped"
CHANNEL_ATTRIBUTION = """
import sys, time, pandas, ChannelAttribution
paths = pandas.read_csv(sys.argv[1], sep=";")
seconds = []
for _ in range(11):
    started = time.perf_counter()
    result = ChannelAttribution.markov_model(
        paths, "path", "total_conversions", var_null="total_null", order=1, verbose=False, flg_pro=False
    )
    seconds.append(time.perf_counter() - started)
for row in result.itertuples():
    print(f"channel,{row.channel_name},{row.total_conversions}")
print(sorted(seconds)[5])
"""


def row(name: str, runs: list[Measured]) -> str:
    return f"| {name} | {median_seconds(runs):.2f} | {max(run.gigabytes for run in runs):.2f} |"


def rule_models(marketkit: Path, peers: Path, folder: Path, repeats: int) -> None:
    """Each run of ours starts from stored sources, as each of DuckDB's starts from Parquet."""
    project, loaded = folder / "attribution", folder / "attribution-loaded"
    inputs = [folder / f"{name}.parquet" for name in ("touches", "conversions")]
    data = [part for path in inputs for part in ("--data", f"{path.stem}={path}")]
    for old in (project, loaded):
        shutil.rmtree(old, ignore_errors=True)
    measure(marketkit, "new", "attribution", project, *data, "--set", f"models={MODELS}")
    loading = measure(marketkit, "-C", project, "run", "--select", "channel_touches")
    project.rename(loaded)
    ours, theirs = [], []
    for _ in range(repeats):
        shutil.rmtree(project, ignore_errors=True)
        shutil.copytree(loaded, project)
        ours.append(measure(marketkit, "-C", project, "run", "--select", "channel_credit"))
        theirs.append(measure(sys.executable, peers / "attribution.py", *inputs, folder))

    credit = query(marketkit, project, "select model, channel, conversions, value from channel_credit")
    found = {(model, channel): figures for model, channel, *figures in credit}
    with (folder / "channel_credit.csv").open() as lines:
        for model, channel, *figures in list(csv.reader(lines))[1:]:
            pairs = zip(figures, found[model, channel], strict=True)
            if not all(math.isclose(float(a), float(b), rel_tol=1e-6) for a, b in pairs):
                sys.exit(f"{model} differs for {channel}: {figures} and {found[model, channel]}")
    print("| program | seconds | peak GB |\n|---|--:|--:|")
    print(row("DuckDB", theirs), row("marketkit", ours), row("marketkit, loading the sources", [loading]), sep="\n")


def markov(example: Path, paths: Path) -> None:
    """Both time the library call alone, from a table in memory."""
    ours, theirs = (
        run.output.strip().splitlines()
        for run in (measure(example, paths), measure(sys.executable, "-c", CHANNEL_ATTRIBUTION, paths))
    )
    exact, simulated = (
        {line.split(",")[1]: float(line.split(",")[2]) for line in lines if line.startswith("channel,")}
        for lines in (ours, theirs)
    )
    gap = max(abs(exact[channel] - simulated[channel]) for channel in exact) / sum(exact.values())
    reading, solving, peer = (1000 * float(seconds) for seconds in [*ours[-1].split(), theirs[-1]])
    print(f"\nMarkov, order 1: {reading:.1f} ms to read and {solving:.1f} to solve, against {peer:.1f}.", end=" ")
    print(f"No channel's share differs by more than {gap:.2%}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", type=Path, help="the folder with make_inputs.py and attribution.py")
    parser.add_argument("folder", type=Path, help="a folder for inputs and projects; it needs 3 GB")
    parser.add_argument("paths", type=Path, help="ChannelAttribution's sample paths, as CSV")
    parser.add_argument("--release", type=Path, default=Path("target/release"))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    folder, release = arguments.folder.resolve(), arguments.release.resolve()
    if not (folder / "touches.parquet").exists():
        measure(sys.executable, arguments.peers / "make_inputs.py", folder)
    rule_models(release / "marketkit", arguments.peers, folder, arguments.repeats)
    markov(release / "examples/markov", arguments.paths)


if __name__ == "__main__":
    main()
