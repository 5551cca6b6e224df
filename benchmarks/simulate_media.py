"""Simulate weekly spend and sales for media_mix.py, with each channel's true contribution in a second file."""

import argparse
import csv
import datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

WEEKS, LAGS, CONTROLS = 130, 8, 2
FIRST_WEEK = datetime.date(2023, 1, 2)


def response(spend: Array, decay: float, slope: float, half: float) -> Array:
    """Geometric adstock, then a Hill curve whose half point is a share of the highest spend."""
    weights = decay ** np.arange(LAGS)
    adstock = np.convolve(spend, weights / weights.sum())[:WEEKS] / spend.max()
    return np.asarray(adstock**slope / (adstock**slope + half**slope))


def simulate_geo(random: np.random.Generator, curves: Array) -> tuple[Array, Array]:
    """Returns the columns of the data (spend, controls, sales) and of the true contributions."""
    baseline, shape = random.uniform(5_000, 20_000), (len(curves), WEEKS)
    flights = np.repeat(random.random(shape) < 0.7, 3, axis=1)[:, :WEEKS]
    spend = 0.02 * baseline * random.lognormal(0, 0.4, shape) * flights
    responses = np.array([response(own, *curve) for own, curve in zip(spend, curves, strict=True)])
    truth = responses * baseline * random.uniform(0.5, 1.5, (len(curves), 1)) / len(curves)
    controls = random.normal(size=(CONTROLS, WEEKS))
    season = 0.1 * np.sin(2 * np.pi * np.arange(WEEKS) / 52.18)
    sales = baseline * (1 + season + 0.02 * controls.sum(axis=0) + random.normal(0, 0.03, WEEKS)) + truth.sum(axis=0)
    return np.vstack([spend, controls, sales]), truth


def write(path: Path, names: list[str], geos: list[Array]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["date", "geo", *names])
        for number, columns in enumerate(geos, start=1):
            for week, values in enumerate(columns.T.round(3)):
                writer.writerow([FIRST_WEEK + datetime.timedelta(weeks=week), f"geo_{number}", *values])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="NAME.csv; the contributions go to NAME_truth.csv")
    parser.add_argument("--geos", type=int, default=1)
    parser.add_argument("--channels", type=int, default=4)
    arguments = parser.parse_args()
    random = np.random.default_rng(1)
    curves = random.uniform([0.05, 0.8, 0.4], [0.5, 1.5, 0.9], (arguments.channels, 3))
    geos = [simulate_geo(random, curves) for _ in range(arguments.geos)]
    channels = [f"x{number + 1}" for number in range(arguments.channels)]
    controls = [f"c{number + 1}" for number in range(CONTROLS)]
    write(arguments.data, [*channels, *controls, "y"], [data for data, _ in geos])
    write(arguments.data.with_stem(f"{arguments.data.stem}_truth"), channels, [truth for _, truth in geos])


if __name__ == "__main__":
    main()
