"""Simulated series whose best member changes half way, or never.

    python -m benchmarks.forecasts.drift

One of four members gives the true distribution: that is the oracle. Fixed weights are the same pool with
``half_life=np.inf``. Scores leave out the first ten dates, in which nothing has been learnt yet.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.special import ndtri

import bmc_ppl as bmc

LEVELS = np.array([0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95])
# The bias and the noise of the other members' medians, in standard deviations of the outcome.
FAULTS = {"biased": (3.0, 0.0), "noisy": (0.0, 1.5), "slightly off": (0.7, 0.8)}
START = 10


def simulate(
    fault: str = "biased",
    *,
    change: bool = True,
    dates: int = 100,
    series: int = 1,
    members: int = 4,
    seed: int = 0,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One-step forecasts and outcomes. Member "m0" is right, until "m1" takes over."""
    rng, (bias, noise) = np.random.default_rng(seed), FAULTS[fault]
    truth = 50 + rng.normal(0, 0.5, (dates, series)).cumsum(axis=0)
    best = (np.arange(dates) >= dates // 2) * change
    errors = (bias + noise * rng.normal(size=(dates, series, members))) * (
        np.arange(members) != best[:, None]
    )[:, None]
    axes = {"date": range(dates), "series": [f"s{place}" for place in range(series)]}
    observed = pd.MultiIndex.from_product(axes.values(), names=list(axes)).to_frame(index=False)
    axes |= {"model_id": [f"m{place}" for place in range(members)], "output_type_id": LEVELS}
    forecasts = pd.MultiIndex.from_product(axes.values(), names=list(axes)).to_frame(index=False)
    values = (truth[..., None] + errors)[..., None] + ndtri(LEVELS)
    outcomes = truth + rng.normal(size=truth.shape)
    return forecasts.assign(value=values.ravel()), observed.assign(observed=outcomes.ravel())


def scores(fault: str, change: bool, dates: int, series: int, seed: int) -> dict[str, float]:
    forecasts, observed = simulate(fault, change=change, dates=dates, series=series, seed=seed)
    options = {"time": "date", "origin": "date", "random_seed": 0, "progressbar": False}
    drifting, fixed = (
        bmc.combine_forecasts(forecasts, observed, half_life=half_life, **options)
        .evaluate(pointwise=True)
        .loc[START:]
        for half_life in (None, np.inf)
    )
    changed = change & (drifting.index.get_level_values("date") >= dates // 2)
    oracle = np.where(changed, drifting["m1"], drifting["m0"]).mean()
    return {
        "pool": drifting["bmc"].mean() / oracle,
        "fixed": fixed["bmc"].mean() / oracle,
        "equal": fixed["mean"].mean() / oracle,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--quick", action="store_true")
    arguments, table = parser.parse_args(), {}
    for fault in FAULTS:
        for dates, series in [(16, 2)] if arguments.quick else [(100, 10), (200, 1)]:
            changing, steady = (
                pd.DataFrame(
                    [scores(fault, change, dates, series, 100 + seed) for seed in range(arguments.seeds)]
                ).mean()
                for change in (True, False)
            )
            table[fault, f"{series} x {dates}"] = {
                **changing,
                "gap recovered": (changing["fixed"] - changing["pool"]) / (changing["fixed"] - 1),
                "steady: over fixed": steady["pool"] / steady["fixed"],
                "steady: over oracle": steady["pool"],
            }
    print(f"Weighted interval scores over the oracle's.\n{pd.DataFrame(table).T.round(3).to_string()}")


if __name__ == "__main__":
    main()
