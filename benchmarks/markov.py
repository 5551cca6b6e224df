"""Time the Markov model beside ChannelAttribution.

Run it with a Python that has that package, on a machine that is doing nothing else.
"""

import argparse
import random
import sys
import tempfile
from pathlib import Path

from measuring import measure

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


def write_paths(file: Path) -> None:
    """10,000 paths over 12 channels, in the layout of ChannelAttribution's sample."""
    draw, channels = random.Random(1), [f"channel_{number:02}" for number in range(12)]
    weights = [1 / rank for rank in range(1, len(channels) + 1)]
    lines = ["path;total_conversions;total_conversion_value;total_null"]
    for _ in range(10_000):
        path = " > ".join(draw.choices(channels, weights, k=1 + int(draw.expovariate(1 / 5))))
        conversions = draw.randint(0, 4)
        lines.append(f"{path};{conversions};{conversions * draw.uniform(1, 7):.2f};{draw.randint(1, 13)}")
    file.write_text("\n".join(lines) + "\n")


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
    print(f"Markov, order 1: {reading:.1f} ms to read and {solving:.1f} to solve, against {peer:.1f}.", end=" ")
    print(f"No channel's share differs by more than {gap:.2%}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "paths", type=Path, nargs="?", help="ChannelAttribution's sample, as CSV; without it, simulated paths"
    )
    parser.add_argument("--example", type=Path, default=Path("target/release/examples/markov"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        simulated_paths = Path(folder, "paths.csv")
        if not arguments.paths:
            write_paths(simulated_paths)
        markov(arguments.example.resolve(), arguments.paths or simulated_paths)
