"""What the plans before and after a geo test truly earn, in businesses whose search spend follows demand."""

import argparse
import csv
import shutil
import statistics
import tempfile
from functools import partial
from pathlib import Path

from measuring import measure, query

BUDGET = 780_000
TEST = ["treated=Colorado,Georgia,Michigan,Oregon,Virginia", "start=2026-01-05", "end=2026-02-15", "cool_down=7d"]
WEEKS_AFTER = 13


def brings(truth: dict[str, str], spends: list[float]) -> float:
    """By the simulator's own curve, with the usual spend before the plan and after it."""
    ceiling, usual, decay = (float(truth[name]) for name in ("ceiling", "half_saturation", "decay"))
    carried, total = usual, 0.0
    for spend in spends + [usual] * WEEKS_AFTER:
        carried = decay * carried + (1 - decay) * spend
        total += ceiling * (carried / (carried + usual) - 0.5)
    return total


def judge(marketkit: Path, project: Path, truths: list[dict[str, str]]) -> tuple[float, float, bool]:
    """The plan's true gain over the standing mix, and for search's ROAS, its error and whether it is covered."""
    rows = query(marketkit, project, "select channel, sum(spend) from future_plan group by channel, date order by date")
    gain = sum(brings(own, [float(spend) for channel, spend in rows if channel == own["channel"]]) for own in truths)
    roas = "select mean, lower, upper from channel_roi where channel = 'Paid Search'"
    (mean, lower, upper), true = map(float, query(marketkit, project, roas)[0]), float(truths[0]["roas"])
    return gain, abs(mean - true), lower <= true <= upper


def go_round(marketkit: Path, seed: int, folder: Path) -> list[tuple[float, float, bool]]:
    project, history, run = folder / "shop", folder / "history", partial(measure, marketkit)
    run("simulate", "search-demand", folder, "--seed", str(seed))
    truths = list(csv.DictReader((folder / "search-demand_truth.csv").read_text().splitlines()))
    data = ["--data", f"ads={history / 'ads'}", "--data", f"orders={history / 'orders'}"]
    run("new", "media-mix", project, *data, "--set", f"plan_budget={BUDGET}", "--run")
    first = judge(marketkit, project, truths)
    shutil.copytree(folder / "later", history, dirs_exist_ok=True)
    run("-C", project, "add", "geo-test", *(word for setting in TEST for word in ("--set", setting)), "--run")
    return [first, judge(marketkit, project, truths)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first", type=int, default=1)
    parser.add_argument("--marketkit", type=Path, default=Path("target/release/marketkit"))
    arguments = parser.parse_args()
    rounds = []
    for seed in range(arguments.first, arguments.first + arguments.seeds):
        with tempfile.TemporaryDirectory() as folder:
            rounds.append(go_round(arguments.marketkit.resolve(), seed, Path(folder)))
    print("| plan | true gain | error of search's ROAS | covered |\n|---|--:|--:|--:|")
    for name, plans in zip(("before the test", "after it"), zip(*rounds, strict=True), strict=True):
        gain, error, covered = map(statistics.fmean, zip(*plans, strict=True))
        print(f"| {name} | {gain:,.0f} | {error:.2f} | {covered:.0%} |")
    more = [second[0] - first[0] for first, second in rounds]
    print(f"The second earns more in {sum(own > 0 for own in more)} of {len(more)}, and at worst {min(more):,.0f}.")


if __name__ == "__main__":
    main()
