"""Loading a folder of daily ad exports, at two sizes.

python benchmarks/ad_folder.py SCRATCH
"""

import datetime
import random
import shutil
import sys
from pathlib import Path

from measuring import measure, median_seconds, query

MARKETKIT = Path(__file__).parent.parent / "target/release/marketkit"
ROWS = 1_000


def write_folder(folder: Path, files: int, days_each: int) -> int:
    """Each file has the last `days_each` days, and so restates its neighbours. Returns the spend in cents."""
    folder.mkdir(parents=True)
    rng, cents = random.Random(1), {}
    for number in range(files):
        lines = ["Day,Campaign,Currency code,Cost,Impr.,Clicks,Conversions"]
        for back in range(days_each):
            day = datetime.date(2023, 1, 1) + datetime.timedelta(days=number - back)
            for campaign in range(ROWS // days_each):
                cost = cents[day, campaign] = rng.randint(9_000, 11_000)
                figures = f"{cost / 100:.2f},{rng.randint(500, 9_000)},{rng.randint(20, 90)},{rng.randint(0, 9)}"
                lines.append(f"{day},Campaign {campaign},USD,{figures}")
        (folder / f"{number:04}.csv").write_text("Campaign report\n" + "\n".join(lines) + "\n")
    return sum(cents.values())


def main(scratch: Path) -> None:
    print("files, days in each, seconds for new, to load, for the other steps, peak GB")
    for files, days_each in [(100, 1), (1_000, 1), (100, 5), (1_000, 5)]:
        folder, project = scratch / f"exports-{files}-{days_each}", scratch / "project"
        shutil.rmtree(folder, ignore_errors=True)
        cents, runs = write_folder(folder, files, days_each), []
        for _ in range(3):
            shutil.rmtree(project, ignore_errors=True)
            commands = [
                ["new", "ad-spend", str(project), "--data", f"ads={folder}"],
                ["-C", str(project), "run", "--select", "ads"],
                ["-C", str(project), "run"],
            ]
            runs.append([measure(MARKETKIT, *command) for command in commands])
        if query(MARKETKIT, project, "select cast(sum(spend) * 100 as bigint) from ad_performance") != [[str(cents)]]:
            sys.exit("the spend differs from that of the newest files")
        seconds = ", ".join(f"{median_seconds(list(part)):.2f}" for part in zip(*runs, strict=True))
        print(f"{files}, {days_each}, {seconds}, {max(part.gigabytes for run in runs for part in run):.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
