"""What media-mix's default plans truly earn in four simulated businesses that break its assumptions. Needs numpy.

The model was not tuned on these.
"""

import argparse
import csv
import datetime
import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from measuring import measure, query
from numpy.typing import NDArray

Array = NDArray[np.float64]

WEEKS = 130
CHANNELS = ("meta", "paid_search", "podcast", "radio", "youtube")
META, SEARCH, PODCAST, RADIO, YOUTUBE = range(len(CHANNELS))
WEEKLY_SPEND = np.array([30_000, 20_000, 2_000, 12_000, 16_000])
BASELINE = 500_000
WORLDS = {
    "synergy": "radio makes search and meta work better",
    "reactive": "meta is raised after weak weeks, and the baseline wanders",
    "slow": "effects peak after two weeks, and a third comes over the next year",
    "messy": "media prices rise by half, and the noise has heavy tails and an outage",
}


@dataclass(frozen=True)
class Business:
    spend: Array  # week x channel
    baseline: Array
    brings: Callable[[Array], Array]  # from any spend, each week's sales due to media

    def total(self, factors: Array) -> float:
        return float(self.brings(self.spend * factors).sum())

    def returns(self) -> Array:
        """For each channel, what would be lost without it, over its spend."""
        without = [self.total(1 - own) for own in np.eye(len(CHANNELS))]
        returns: Array = (self.total(np.ones(len(CHANNELS))) - np.array(without)) / self.spend.sum(axis=0)
        return returns


def lingering(random: np.random.Generator, memory: float) -> Array:
    weights = memory ** np.arange(WEEKS)
    return np.convolve(random.normal(size=2 * WEEKS), weights / np.linalg.norm(weights))[WEEKS : 2 * WEEKS]


def simulate(world: str, seed: int) -> Business:
    random, weeks = np.random.default_rng([seed, list(WORLDS).index(world)]), np.arange(WEEKS)
    noise = 0.03 * (random.standard_t(3, WEEKS) / 1.5 if world == "messy" else random.normal(size=WEEKS))
    level = 1 + 0.12 * np.sin(2 * np.pi * weeks / 52.18 + random.uniform(0, 6)) + noise
    pattern = np.exp(0.3 * np.column_stack([lingering(random, 0.5) for _ in CHANNELS]))
    pattern[:, [PODCAST, RADIO]] *= np.column_stack([lingering(random, 0.7) > 0 for _ in range(2)])
    if world == "reactive":
        slump = lingering(random, 0.85)
        level -= 0.05 * slump
        pattern[1:, META] *= np.exp(0.25 * slump[:-1])
    if world == "messy":
        level[random.integers(20, WEEKS - 20)] *= 0.6
    spend = pattern / pattern.mean(axis=0) * WEEKLY_SPEND
    prices = 1 + 0.5 * weeks / WEEKS * (world == "messy")
    decays, powers = random.uniform(0.1, 0.6, len(CHANNELS)), random.uniform(0.4, 0.8, len(CHANNELS))

    def shapes(spent: Array) -> Array:
        columns = []
        for own, usual, decay, power in zip(spent.T / prices, WEEKLY_SPEND, decays, powers, strict=True):
            lags = decay**weeks * (1 - decay)
            if world == "slow":
                hump, tail = np.exp(-0.5 * (weeks - 2.0) ** 2), 0.95**weeks
                lags = 2 / 3 * hump / hump.sum() + tail / tail.sum() / 3
            carried = np.convolve(np.concatenate([np.full(WEEKS, own.mean()), own]), lags)[WEEKS : 2 * WEEKS]
            columns.append((carried / usual + 0.3) ** power - 0.3**power)
        return np.column_stack(columns)

    sizes = random.lognormal(np.log(2.0), 0.6, len(CHANNELS)) * spend.sum(axis=0) / shapes(spend).sum(axis=0)

    def brings(spent: Array) -> Array:
        responses = shapes(spent)
        added = responses * sizes
        if world == "synergy":
            added[:, [META, SEARCH]] *= 1 + 0.5 * responses[:, [RADIO]]
        total: Array = added.sum(axis=1)
        return total

    return Business(spend, BASELINE * level, brings)


def score(marketkit: Path, business: Business, folder: Path) -> list[float]:
    """The median error and coverage of ROAS, the claimed and true gain, and whether the plan was confident but lost."""
    data, project = folder / "media.csv", folder / "project"
    sales = business.baseline + business.brings(business.spend)
    with data.open("w", newline="") as file:
        dates = (datetime.date(2023, 1, 2) + datetime.timedelta(weeks=week) for week in range(WEEKS))
        rows = ([date, *np.round([kpi, *own], 2)] for date, kpi, own in zip(dates, sales, business.spend, strict=True))
        csv.writer(file).writerows([["date", "revenue", *CHANNELS], *rows])
    settings = ["--set", "kpi=revenue", "--set", f"channels={','.join(CHANNELS)}"]
    measure(marketkit, "new", "media-mix", project, "--data", f"media={data}", *settings, "--run")

    def table(sql: str) -> Array:
        return np.array([[float(cell or "nan") for cell in row] for row in query(marketkit, project, sql)])

    mean, lower, upper = table("select mean, lower, upper from channel_roi order by channel").T
    truth, budget = business.returns(), business.spend.sum()
    factors = table("select planned_spend / current_spend from budget_plan order by channel")
    claimed = gain = chance = 0.0
    if len(factors):
        claimed, chance = table("select gain_mean, chance_of_gain from plan_outcome")[0]
        gain = business.total(factors[:, 0]) - business.total(np.ones(len(CHANNELS)))
    error, coverage = np.nanmedian(np.abs(mean / truth - 1)), np.mean((lower <= truth) & (truth <= upper))
    return [float(error), float(coverage), claimed / budget, gain / budget, float(chance >= 0.9 and gain < 0)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--marketkit", type=Path, default=Path("target/release/marketkit"))
    arguments = parser.parse_args()
    print("| business | error | coverage | claimed gain | true gain | confident, but lost |\n|---|--:|--:|--:|--:|--:|")
    for world, description in WORLDS.items():
        runs = []
        for seed in range(arguments.seeds):
            with tempfile.TemporaryDirectory() as folder:
                runs.append(score(arguments.marketkit.resolve(), simulate(world, seed), Path(folder)))
        *means, _ = (statistics.fmean(column) for column in zip(*runs, strict=True))
        lost = f"{sum(run[-1] for run in runs):.0f} of {len(runs)}"
        print(f"| {description} | {' | '.join(f'{mean:.3f}' for mean in means)} | {lost} |", flush=True)


if __name__ == "__main__":
    main()
