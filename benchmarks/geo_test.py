"""Time a geo test's read-out and design beside pysyncon.

Run it on a machine that is doing nothing else.
"""

import argparse
import datetime
import math
import random
import re
import tempfile
from pathlib import Path

from measuring import Measured, measure, median_seconds, query

PEER = Path(__file__).parent / "peers/geo_test_pysyncon.py"
FIRST_DAY = datetime.date(2023, 1, 2)
TREATED = "geo_000,geo_001"
PLACEBOS = 60
# pysyncon fits this many of a design's sets, and its time for the rest is worked out from them.
SAMPLED_SETS = 10


def write_sales(file: Path, geos: int, days: int) -> None:
    """Geos of unequal sizes, with a season, weekdays, regional swings and noise of their own."""
    draw = random.Random(1)

    def swings(persistence: float, step: float) -> list[float]:
        values = [0.0]
        for _ in range(days - 1):
            values.append(persistence * values[-1] + draw.gauss(0, step))
        return values

    regions, lines = [swings(0.95, 0.015) for _ in range(5)], ["date,geo,sales"]
    for geo in range(geos):
        size, region, own = draw.lognormvariate(8, 0.8), draw.choice(regions), swings(0.5, 0.05)
        for day in range(days):
            usual = 0.15 * math.sin(2 * math.pi * day / 365) + 0.03 * (day % 7)
            sales = size * math.exp(usual + region[day] + own[day])
            lines.append(f"{FIRST_DAY + datetime.timedelta(day)},geo_{geo:03},{sales:.2f}")
    file.write_text("\n".join(lines) + "\n")


def projects(marketkit: Path, sales: Path, repeats: int, *settings: str) -> tuple[list[Measured], Path]:
    """The whole command, from the file to the report, and the last project that it made."""
    flags = [word for setting in settings for word in ("--set", setting)]
    folders = [sales.parent / f"project_{number}" for number in range(repeats)]
    runs = [measure(marketkit, "new", "geo-test", own, "--data", f"sales={sales}", *flags, "--run") for own in folders]
    return runs, folders[-1]


def read_out(marketkit: Path, peer: Path | None, sales: Path, repeats: int) -> None:
    write_sales(sales, geos=40, days=105)
    runs, project = projects(
        marketkit, sales, repeats, f"treated={TREATED}", f"start={FIRST_DAY + datetime.timedelta(90)}"
    )
    [[effect]] = query(marketkit, project, "select effect from geo_effect where method = 'synthetic_control'")
    ours = median_seconds(runs)
    print(f"Read-out of 40 geos and 105 days: {ours:.2f} s. Synthetic control gives {float(effect):.2f}.")
    if peer:
        theirs = [measure(peer, PEER, sales, "90", TREATED, str(PLACEBOS)) for _ in range(repeats)]
        seconds, found = median_seconds(theirs), float(theirs[0].output.split()[-2])
        print(
            f"  pysyncon, that method alone with {PLACEBOS} placebos: {seconds:.2f} s, and gives {found:.2f}.", end=" "
        )
        print(f"That is {seconds / ours:.0f} times as long.")


def design(marketkit: Path, peer: Path | None, sales: Path, repeats: int) -> None:
    write_sales(sales, geos=210, days=730)
    runs, project = projects(marketkit, sales, repeats)
    [sets] = {int(count) for count in re.findall(r"Out of (\d+) sets", (project / "reports/index.html").read_text())}
    ours = median_seconds(runs)
    print(f"Design over 210 geos and 730 days: {ours:.1f} s, for {sets} sets and the power of the best.")
    if peer:
        each = float(measure(peer, PEER, sales, "487", TREATED, str(SAMPLED_SETS)).output.split()[-1])
        print(f"  pysyncon: {each:.2f} s a set, so {each * sets:.0f} s for one fit of each.", end=" ")
        print(f"That is {each * sets / ours:.0f} times as long.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--marketkit", type=Path, default=Path("target/release/marketkit"))
    parser.add_argument("--peer", type=Path, help="a Python that has pysyncon")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    for benchmark in (read_out, design):
        with tempfile.TemporaryDirectory() as folder:
            benchmark(arguments.marketkit.resolve(), arguments.peer, Path(folder, "sales.csv"), arguments.repeats)
