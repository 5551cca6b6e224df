"""Time an uplift project beside two-model uplift in scikit-learn, and compare their Qini coefficients.

Run it on a machine that is doing nothing else.
"""

import argparse
import tempfile
from pathlib import Path

from measuring import measure, median_seconds, query

# The peer cross-validates two kinds of model five times each.
PEER_PASSES = 10


def compare(arguments: argparse.Namespace, people: Path, folder: Path, test: list[str], later: list[str]) -> None:
    """`test` is the column of groups, the two groups and the outcome. The peer must be told the `later` columns."""
    marketkit, (column, treated, control, outcome) = arguments.marketkit.resolve(), test
    flags = ["--data", f"people={people}", "--map", f"people.variant={column}"]
    flags += ["--set", f"treated={treated}", "--set", f"control={control}", "--set", f"outcome={outcome}"]
    projects = [folder / f"{treated}_{number}" for number in range(arguments.repeats)]
    ours = median_seconds([measure(marketkit, "new", "uplift", project, *flags, "--run") for project in projects])
    [[qini]] = query(marketkit, projects[0], "select value from model_metrics where name = 'qini'")
    print(f"{people.name}, {treated}: Qini {float(qini):.4f} in {ours:.2f} s, from the file to the report.")
    if arguments.peer:
        theirs = measure(arguments.python, arguments.peer, people, *test, *later)
        seconds = median_seconds([theirs])
        print(f"  The peer: {seconds:.1f} s, or {seconds / PEER_PASSES:.2f} s for one model on five folds.")
        print("".join(f"  {line}\n" for line in theirs.output.splitlines()), end="")


def main(arguments: argparse.Namespace, folder: Path) -> None:
    for treated in ("Womens E-Mail", "Mens E-Mail") if arguments.hillstrom else ():
        test = ["segment", treated, "No E-Mail", "visit"]
        compare(arguments, arguments.hillstrom.resolve(), folder, test, ["conversion", "spend"])
    measure(arguments.marketkit.resolve(), "simulate", "uplift", folder / "data", "--size", str(arguments.people))
    test = ["variant", "Coupon", "Control", "converted"]
    compare(arguments, folder / "data/people.csv", folder, test, ["person_id", "opened", "revenue"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--marketkit", type=Path, default=Path("target/release/marketkit"))
    parser.add_argument("--hillstrom", type=Path, help="the file of Kevin Hillstrom's e-mail test")
    parser.add_argument("--peer", type=Path, help="a script that takes FILE GROUP TREATED CONTROL OUTCOME [DROPPED...]")
    parser.add_argument("--python", type=Path, default=Path("python3"), help="a Python that has scikit-learn")
    parser.add_argument("--people", type=int, default=200_000, help="in the simulated test")
    parser.add_argument("--repeats", type=int, default=3)
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args(), Path(scratch))
