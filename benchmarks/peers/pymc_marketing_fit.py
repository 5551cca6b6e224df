"""Fit a media mix in PyMC-Marketing, sampled by nutpie: pymc_marketing_fit.py DATA OUTPUT_FOLDER.

DATA has `date`, `geo`, the KPI `y`, channels `x*` and controls `c*`. The script writes the posterior mean of each
contribution to `contributions.csv`, and its timings and lowest bulk ESS to `fit.json`.
"""

# mypy: disable-error-code="import-not-found, import-untyped"

import json
import sys
import time
from pathlib import Path

import arviz
import pandas as pd
from pymc_extras.prior import Prior
from pymc_marketing import mmm

SAMPLER = {"nuts_sampler": "nutpie", "chains": 4, "tune": 1_000, "draws": 1_000, "target_accept": 0.9}
CONTRIBUTION = "channel_contribution"


def specify(channels: list[str], controls: list[str]) -> mmm.MMM:
    """A constant baseline with seasons. Geos share each channel's curves, and the priors suit `mmm-param-recovery`."""
    decay = Prior("Beta", alpha=1, beta=3, dims="channel")
    slope = Prior("LogNormal", mu=0, sigma=0.4, dims="channel")
    half_saturation = Prior("LogNormal", mu=-0.4, sigma=0.6, dims="channel")
    ceiling = Prior("HalfNormal", sigma=0.5, dims=("geo", "channel"))
    return mmm.MMM(
        target_column="y",
        date_column="date",
        channel_columns=channels,
        control_columns=controls,
        dims=("geo",),
        adstock=mmm.GeometricAdstock(l_max=8, priors={"alpha": decay}),
        saturation=mmm.HillSaturation(priors={"slope": slope, "kappa": half_saturation, "beta": ceiling}),
        yearly_seasonality=2,
        scaling={part: {"method": "max", "dims": ()} for part in ("target", "channel")},
    )


def main(data: Path, output: Path) -> None:
    features = pd.read_csv(data, parse_dates=["date"])
    kpi = features.pop("y")
    channels, controls = (list(features.filter(regex=f"^{letter}").columns) for letter in "xc")
    for control in controls:
        features[control] /= features[control].abs().max()

    model = specify(channels, controls)
    model.build_model(features, kpi)
    model.add_original_scale_contribution_variable(var=[CONTRIBUTION])
    model.fit(features, kpi, random_seed=1, progressbar=False, **SAMPLER)
    # What follows only scores the fit, so the caller stops its clock here.
    fitted_at = time.time()

    draws = model.idata.posterior
    means = draws[f"{CONTRIBUTION}_original_scale"].mean(["chain", "draw"]).to_dataframe("mean").reset_index()
    means[["date", "geo", "channel", "mean"]].to_csv(output / "contributions.csv", index=False)
    sampled = [variable.name for variable in model.model.free_RVs]
    sizes = arviz.ess(model.idata, var_names=sampled, method="bulk")
    fit = {
        "fitted_at": fitted_at,
        "sampling_seconds": float(draws.attrs["sampling_time"]),
        "min_ess_bulk": min(float(sizes[name].min()) for name in sampled),
    }
    (output / "fit.json").write_text(json.dumps(fit))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
