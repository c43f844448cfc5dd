"""A small forecast hub, as `pd.read_csv` gives one."""

import io

import numpy as np
import pandas as pd
from scipy.special import ndtri

import bmc_ppl as bmc

LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
TASK = ["reference_date", "horizon", "target_end_date", "location"]
QUICK = {"random_seed": 0, "chains": 1, "draws": 200, "compute_convergence_checks": False}


def week(number):
    return (pd.Timestamp("2024-01-06") + pd.to_timedelta(np.asarray(number) * 7, unit="D")).strftime(
        "%Y-%m-%d"
    )


def hub(weeks=8, *, biases=None, sizes=None, horizons=(0, 1), seed=0):
    """Outcomes have a standard deviation of a tenth of their size, and a member's bias is in those."""
    rng = np.random.default_rng(seed)
    biases, sizes = biases or {"good": 0, "high": 2, "higher": 3}, sizes or {"01": 100, "06": 1000}
    axes = {
        "model_id": biases,
        "round": range(weeks),
        "horizon": horizons,
        "location": sizes,
        "output_type_id": LEVELS,
    }
    table = pd.MultiIndex.from_product([list(a) for a in axes.values()], names=list(axes)).to_frame(
        index=False
    )
    scores = table["model_id"].map(biases) + ndtri(table["output_type_id"])
    forecasts = table.assign(
        reference_date=week(table["round"].to_numpy()),
        target_end_date=week((table["round"] + table["horizon"]).to_numpy()),
        output_type="quantile",
        value=table["location"].map(sizes) * (1 + scores / 10),
    )[["model_id", *TASK, "output_type", "output_type_id", "value"]]
    observed = forecasts[["target_end_date", "location"]].drop_duplicates().reset_index(drop=True)
    observed["observed"] = observed["location"].map(sizes) * (1 + rng.normal(size=len(observed)) / 10)
    return forecasts, observed


def through_csv(table, **options):
    return pd.read_csv(io.StringIO(table.to_csv(index=False)), **options)


def fit(forecasts, observed=None, **options):
    return bmc.combine_forecasts(forecasts, observed, **QUICK | options)


def latest(forecasts):
    return forecasts[forecasts["reference_date"] == forecasts["reference_date"].max()]


def wide(predictions):
    return predictions.pivot(index=TASK, columns="output_type_id", values="value")
