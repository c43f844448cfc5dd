"""The network's error under outliers, its intervals' coverage, and its choice of cycles.

python -m benchmarks.network.study FOLDER, where FOLDER holds regression/stock.arff.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.model_selection import train_test_split

from benchmarks.datasets import read_table
from bmc_ppl import BNNRegressor

FITS = {
    "plain": {"bagging": None},
    "bagged": {},
    "student": {"bagging": None, "noise": "student"},
    "student, bagged": {"noise": "student"},
}
ROWS, NOISE, OUTLIERS = 100, 0.1, 10
LONG_CYCLES = 40


def known_curve(x):
    return np.sin(2 * np.pi * x[:, 0]) + x[:, 0]


def fit(X, y, seed=0, chains=4, **options):
    unchecked = {"chains": chains, "compute_convergence_checks": False}
    return BNNRegressor(random_state=seed, sample_kwargs=unchecked, **options).fit(X, y)


def covered(interval, values):
    low, high = np.asarray(interval).T
    return 100 * np.mean((low <= values) & (values <= high))


def rmse(first, second):
    return np.sqrt(np.mean((first - second) ** 2))


def on_known_curve(seed):
    """Clean data, and the same with a tenth of the rows moved up or down by 10 to 30 noise deviations."""
    rng = np.random.default_rng(seed)
    x, new_x = rng.uniform(size=(ROWS, 1)), rng.uniform(size=(500, 1))
    y, new_y = (known_curve(inputs) + rng.normal(0, NOISE, len(inputs)) for inputs in (x, new_x))
    spoilt = y.copy()
    spoilt[:OUTLIERS] += NOISE * rng.uniform(10, 30, OUTLIERS) * rng.choice([-1, 1], OUTLIERS)
    for name, options in FITS.items():
        clean = fit(x, y, seed, **options)
        yield {
            "fit": name,
            "error, outliers": rmse(fit(x, spoilt, seed, **options).predict(new_x), known_curve(new_x)),
            "error, clean": rmse(clean.predict(new_x), known_curve(new_x)),
            "new rows covered %": covered(clean.predict_interval(new_x), new_y),
            "curve covered %": covered(clean.predict_summary(new_x, 0.9).iloc[:, 2:], known_curve(new_x)),
        }


def on_table(name, X, y):
    """Train on 300 rows and test on the rest."""
    X, new_x, y, new_y = train_test_split(X, y, train_size=300, random_state=1)
    plain, bagged, long = fit(X, y, bagging=None), fit(X, y), fit(X, y, chains=2, cycles=LONG_CYCLES)
    variances = [each.predict_draws(new_x).var(("chain", "draw")) for each in (bagged, long)]
    noise = [each.trace_["posterior"]["network_variance"].mean() for each in (bagged, long)]
    return {
        "table": name,
        "error / sd, plain": rmse(plain.predict(new_x), new_y) / np.std(new_y),
        "bagged": rmse(bagged.predict(new_x), new_y) / np.std(new_y),
        "covered %, plain": covered(plain.predict_interval(new_x), new_y),
        "covered %, bagged": covered(bagged.predict_interval(new_x), new_y),
        "auto cycles": bagged.trace_["posterior"].attrs["cycles"],
        f"curve variance / that of {LONG_CYCLES}": float((variances[0] / variances[1]).median()),
        "noise variance, likewise": float(noise[0] / noise[1]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    results = pd.DataFrame(row for seed in range(arguments.seeds) for row in on_known_curve(seed))
    print(results.groupby("fit", sort=False).mean().round(3).to_string(), end="\n\n", flush=True)
    tables = {
        "diabetes": load_diabetes(return_X_y=True),
        "friedman": make_friedman1(1300, noise=1.0, random_state=1),
        "stock": read_table(arguments.folder / "regression" / "stock.arff"),
    }
    print(
        pd.DataFrame(on_table(name, *table) for name, table in tables.items()).round(3).to_string(index=False)
    )


if __name__ == "__main__":
    main()
