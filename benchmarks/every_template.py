"""Time each template's whole job at its usual size and at ten times that, and then one more day.

Run it with a Python that has Polars, on a machine that is doing nothing else. The column "from Rust" needs
`cargo build --release --example project`.
"""

import argparse
import csv
import io
import math
import re
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from measuring import Command, Measured, measure, query, timed

ROUGHEN = Path(__file__).with_name("roughen.py")
PEERS = Path(__file__).parent / "peers/jobs"
ASK_PEER = """
import sys, pathlib, duckdb
for file in pathlib.Path(sys.argv[1]).glob("*.parquet"):
    duckdb.read_parquet(str(file)).create_view(file.stem)
print(*(cell for row in duckdb.execute(sys.argv[2]).fetchall() for cell in row))
"""
FROM_PYTHON = """
import sys, warnings, marketkit as mk
warnings.simplefilter("ignore")
mk.run(sys.argv[1], dir=sys.argv[2], **dict(word.split("=", 1) for word in sys.argv[3:]))
"""
HEADER = """\
| template | rows | seconds | from Python | from Rust | peer's seconds | rows a CPU second \
| rows a CPU second, times the peer's | peak GB | stored MB | one more day | slowest step |
|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|---|"""


@dataclass(frozen=True)
class Workload:
    simulator: str
    # What the simulator counts, at the usual size.
    size: int
    # Each source with the column that dates it, if any. The first one's last day is the day that is added.
    sources: dict[str, str]
    settings: tuple[str, ...] = ()


# The first run still fits the models. The next one only applies them, as a nightly run would.
FREEZE = "freeze=true"
WORKLOADS = {
    "rfm": Workload("shop", 20_000, {"orders": "ordered_at"}, ("k=5", FREEZE)),
    "cohorts": Workload("cohorts", 40_000, {"orders": "ordered_at"}),
    "subscriptions": Workload("subscriptions", 20_000, {"subscriptions": "started_at"}),
    "attribution": Workload("attribution", 10_000, {"conversions": "converted_at", "touches": "touched_at"}),
    "customer-journey": Workload("journeys", 30_000, {"events": "occurred_at"}),
    "campaign-reporting": Workload("campaigns", 30_000, {"messages": "occurred_at", "costs": ""}),
    "ad-spend": Workload("large-account", 700, {"ads": ""}),
    "churn-features": Workload(
        "shop", 4_000, {"orders": "ordered_at", "events": "occurred_at", "customers": ""}, (FREEZE,)
    ),
    "audience-segmentation": Workload(
        "shop", 4_000, {"orders": "ordered_at", "events": "occurred_at", "customers": ""}
    ),
    "recommendations": Workload("shop", 4_000, {"interactions": "occurred_at", "items": ""}),
    "lead-scoring": Workload("leads", 40_000, {"activities": "occurred_at", "leads": "", "companies": ""}, (FREEZE,)),
    "uplift": Workload("uplift", 50_000, {"people": ""}, ("outcome=converted",)),
    "private-report": Workload("people", 50_000, {"records": ""}),
    "geo-test": Workload("geo_sales", 20, {"sales": ""}),
    "media-mix": Workload("media", 1_000, {"media": ""}, ("kpi=revenue", "channels=paid_*,display", "controls=price")),
}


def make_inputs(marketkit: Path, workload: Workload, scale: int, folder: Path) -> None:
    """A folder for each source, and beside it a file of its last day."""
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        plain, rough, last_day = Path(scratch, "plain"), Path(scratch, "rough"), ""
        measure(marketkit, "simulate", workload.simulator, plain, "--size", str(scale * workload.size), "--seed", "2")
        for source, time in workload.sources.items():
            if (plain / source).is_dir():
                shutil.copytree(plain / source, rough / source)
                continue
            flags = ["--time", time, "--last-day", last_day]
            last_day = measure(sys.executable, ROUGHEN, plain / f"{source}.csv", rough / source, *flags).output.strip()
        rough.rename(folder)


def slowest_step(profile: str) -> str:
    steps = [row for row in csv.reader(io.StringIO(profile), delimiter=" ", skipinitialspace=True) if len(row) > 4]
    shares = [(float(row[2].strip("<%")), row[0]) for row in steps if row[2].endswith("%")]
    share, name = max(shares)
    return f"`{name}`, {share:.0f}%"


def one_more_day(marketkit: Path, inputs: Path, project: Path) -> Measured | None:
    added = {day: day.with_suffix("") / "last.csv" for day in inputs.glob("*.csv")}
    try:
        for day, copy in added.items():
            shutil.copy(day, copy)
        return timed([marketkit, "-C", project, "run"]) if added else None
    finally:
        for copy in added.values():
            copy.unlink()


def peer_script(template: str) -> Path | None:
    return next(PEERS.glob(f"{template.replace('-', '_')}_peer.*"), None)


def require_same_figures(marketkit: Path, project: Path, python: Path, script: Path, output: Path) -> None:
    pairs = re.findall(r"^(?:-- )?peer: (.+)\n(?:-- )?marketkit: (.+)$", script.read_text(), re.MULTILINE)
    if not pairs:
        sys.exit(f"{script.name} names no figure to compare")
    for peer_sql, own_sql in pairs:
        ours = [cell for cells in query(marketkit, project, own_sql) for cell in cells]
        theirs = measure(python, "-c", ASK_PEER, output, peer_sql).output.split()
        if not ours or len(ours) != len(theirs) or not all(map(is_same_number, ours, theirs)):
            sys.exit(f"marketkit and {script.name} differ:\n{own_sql}\n  gives {ours}\n{peer_sql}\n  gives {theirs}")


def is_same_number(ours: str, theirs: str) -> bool:
    """Sums of floats depend on their order. A null equals nothing."""
    try:
        return math.isclose(float(ours), float(theirs), rel_tol=1e-7)
    except ValueError:
        return False


def row(arguments: argparse.Namespace, template: str, scale: int, scratch: Path) -> str:
    marketkit, workload, project = arguments.marketkit.resolve(), WORKLOADS[template], scratch / "project"
    inputs = arguments.folder.resolve() / f"{template}-{scale}"
    if not inputs.exists():
        make_inputs(marketkit, workload, scale, inputs)
    data = [f"{source}={inputs / source}" for source in workload.sources]
    options = [f"--data={own}" for own in data] + [f"--set={own}" for own in workload.settings]
    new: Command = [marketkit, "new", template, *options]
    first = timed([*new, project], [marketkit, "-C", project, "run", "--profile"])
    peer = None
    if arguments.peer and (script := peer_script(template)):
        peer = timed([arguments.peer, PEERS / "run_peer.py", template, inputs, scratch / "peer"])
        require_same_figures(marketkit, project, arguments.peer, script, scratch / "peer")
    stored = sum(file.stat().st_size for file in (project / "warehouse").rglob("*"))
    rows = sum(int(query(marketkit, project, f"select count(*) from {source}")[0][0]) for source in workload.sources)
    day = one_more_day(marketkit, inputs, project)
    call: Command = [arguments.python, "-c", FROM_PYTHON, template, scratch / "other", *data, *workload.settings]
    example, library = marketkit.parent / "examples/project", scratch / "library"
    cells = [
        f"`{template}`",
        f"{rows:,}",
        f"{first.seconds:.2f}",
        f"{timed(call).seconds:.2f}" if arguments.python else "",
        f"{timed([*new, library], [example, library]).seconds:.2f}" if example.exists() else "",
        f"{peer.seconds:.2f}" if peer else "",
        f"{round(rows / first.cpu_seconds, -3):,.0f}",
        f"{peer.cpu_seconds / first.cpu_seconds:.2f}" if peer else "",
        f"{first.gigabytes:.2f}",
        f"{stored / 1e6:.0f}",
        f"{day.seconds / first.seconds:.0%}" if day else "",
        slowest_step(first.output),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder for inputs, which are kept, and projects, which are not")
    parser.add_argument("--marketkit", type=Path, default=Path("target/release/marketkit"))
    parser.add_argument("--python", type=Path, help="a Python that has the package")
    parser.add_argument("--peer", type=Path, help="a Python that has the packages in peers/requirements.txt")
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    print(HEADER, flush=True)
    for template in arguments.only:
        for scale in arguments.scales:
            with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
                print(row(arguments, template, scale, Path(scratch)), flush=True)


if __name__ == "__main__":
    main()
