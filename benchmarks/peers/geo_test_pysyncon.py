"""Synthetic controls with an intercept, by pysyncon: one for the treated geos, and one for each of some other sets.

Prints the treated geos' effect for a geo and day, and the seconds that each other set took.
Usage: geo_test_pysyncon.py FILE DAYS_BEFORE GEO[,GEO...] SETS
"""

# mypy: disable-error-code="import-not-found, import-untyped"

import random
import sys
import time

import pandas as pd
from pysyncon import Synth


def effect(sales: pd.DataFrame, treated: list[str], before: int) -> float:
    centred = sales - sales.iloc[:before].mean()
    scale = centred.iloc[:before].std().mean()
    own, controls = centred[treated].mean(axis=1).rename("treated") / scale, centred.drop(columns=treated) / scale
    x0, x1 = controls.iloc[:before], own.iloc[:before]
    # pysyncon divides each day by its deviation. This V undoes that, and spares it the search for a V.
    day_weights = pd.concat([x0, x1], axis=1).var(axis=1).to_numpy() / before
    synth = Synth()
    synth.fit(X0=x0, X1=x1, Z0=x0, Z1=x1, custom_V=day_weights)
    return float(scale * (own - controls @ synth.W).iloc[before:].mean())


if __name__ == "__main__":
    path, days, names, sets = sys.argv[1:]
    panel, chosen = pd.read_csv(path).pivot(index="date", columns="geo", values="sales"), names.split(",")
    found, others, draw = effect(panel, chosen, int(days)), panel.drop(columns=chosen), random.Random(1)
    started = time.perf_counter()
    for _ in range(int(sets)):
        effect(others, draw.sample(list(others.columns), len(chosen)), int(days))
    print(found, (time.perf_counter() - started) / int(sets))
