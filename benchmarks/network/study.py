"""The network's intervals, its cycles, and its error on spoilt data. Name studies to run only those.

Fits are shorter than the default, to two chains of 100 draws, unless a study says otherwise.
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes, make_friedman1

from bmc_ppl import BNNRegressor, inference
from bmc_ppl.inference._network import curves, recognise
from bmc_ppl.inference._network.chain import Chain

NEW_ROWS = 200
DIABETES = load_diabetes(return_X_y=True)


def known_curve(x):
    return np.sin(2 * np.pi * x[:, 0]) + x[:, 0]


def sine(rows, rng):
    x = rng.uniform(size=(rows, 1))
    return x, known_curve(x) + rng.normal(0, 0.1, rows)


def linear(rows, rng):
    x = rng.normal(size=(rows, 3))
    return x, x @ [1, -0.5, 0.3] + rng.normal(0, 0.7, rows)


def friedman(rows, rng, inputs=5):
    return make_friedman1(rows, inputs, noise=1.0, random_state=int(rng.integers(2**30)))


def diabetes(rows, rng):
    chosen = rng.permutation(len(DIABETES[1]))[:rows]
    return DIABETES[0][chosen], DIABETES[1][chosen]


def split(table, rows, seed, **options):
    X, y = table(rows + NEW_ROWS, np.random.default_rng([rows, seed]), **options)
    return X[:rows], y[:rows], X[rows:], y[rows:]


def fit(X, y, seed=0, draws=100, **options):
    short = {"chains": 2, "draws": draws, "tune": 300, "compute_convergence_checks": False}
    return BNNRegressor(random_state=seed, n_jobs=1, sample_kwargs=short, **options).fit(X, y)


def rmse(first, second):
    return np.sqrt(np.mean((first - second) ** 2))


def coverage():
    """The share of new rows in the 90% interval, and its standard error over data sets."""
    results = []
    for table in (sine, linear, friedman, diabetes):
        for rows, sets in ((20, 24), (50, 10), (200, 3)):
            for seed in range(sets):
                X, y, new_x, new_y = split(table, rows, seed)
                result = {"table": table.__name__, "rows": rows}
                for name, options in (("default", {}), ("no bagging", {"bagging": None})):
                    low, high = fit(X, y, seed, **options).predict_interval(new_x).T
                    result[name] = 100 * np.mean((low <= new_y) & (new_y <= high))
                results.append(result)
    return pd.DataFrame(results).groupby(["table", "rows"], sort=False).agg(["mean", "sem"]).round(1)


def cycles(refits=100):
    """Friedman 1, 300 x 10. A refit is a new chain on one resample: 500 cycles to tune, and 100 to keep."""
    X, y, new_x, new_y = split(friedman, 300, 0, inputs=10)
    plain, rng, results = fit(X, y, bagging=None), np.random.default_rng(0), []
    problem, rows = recognise(plain.model_).problem, plain._inputs(new_x)
    schemes = {
        "bayesian": lambda: len(y) * rng.dirichlet(np.ones(len(y))),
        "bootstrap": lambda: rng.multinomial(len(y), np.full(len(y), 1 / len(y))),
    }
    for scheme, counts in schemes.items():
        runs = [
            Chain(rng, 500).advance(problem.target(counts()), problem.start(rng), 600) for _ in range(refits)
        ]
        (hidden, output, noise), _ = problem.read(np.array(runs)[:, 500::10])
        curve = curves(rows, hidden, output, problem.y_scaling).var(axis=(0, 1))
        options = {"draws": 100, "random_seed": 0, "progressbar": False, "compute_convergence_checks": False}
        for chosen in ("auto", 12):
            drawn = inference.sample_bagged(plain.model_, scheme=scheme, cycles=chosen, cores=1, **options)
            hidden, output, variance = (drawn.posterior[rv.name].values for rv in plain.model_.free_RVs)
            ours = curves(rows, hidden, output, problem.y_scaling)
            results.append(
                {
                    "scheme": scheme,
                    "cycles": f"{chosen} ({drawn.posterior.attrs['cycles']})",
                    "noise / refits'": variance.mean() / noise.mean(),
                    "curve's variance / refits'": np.median(ours.var(axis=(0, 1)) / curve),
                    "error / unbagged": rmse(ours.mean(axis=(0, 1)), new_y)
                    / rmse(plain.predict(new_x), new_y),
                }
            )
    return pd.DataFrame(results).round(2)


def outliers(sets=6):
    """Error against the true curve, with a tenth of 100 rows moved by 10 to 30 noise deviations."""
    results = []
    for seed in range(sets):
        (X, y, new_x, _), rng = split(sine, 100, seed), np.random.default_rng(seed)
        spoilt = y + (np.arange(100) < 10) * rng.uniform(1, 3, 100) * rng.choice([-1, 1], 100)
        for noise in ("normal", "student"):
            for bagging in (None, "bayesian"):
                fits = (fit(X, target, seed, 50, noise=noise, bagging=bagging) for target in (spoilt, y))
                errors = [rmse(each.predict(new_x), known_curve(new_x)) for each in fits]
                results.append((noise, str(bagging), *errors))
    table = pd.DataFrame(results, columns=["noise", "bagging", "outliers", "clean"])
    return table.groupby(["noise", "bagging"]).mean().round(3)


def missing_codes():
    """R² on new rows of diabetes, with a code for a missing value in its strongest input."""
    X, y = (values[:300] for values in DIABETES)
    new_x, new_y = (values[300:] for values in DIABETES)
    results = {}
    for code, rows in ((0, 0), (-9999, 1), (1e30, 1), (-9999, 15)):
        spoilt, new_spoilt = X.copy(), new_x.copy()
        spoilt[:rows, 2] = new_spoilt[: min(rows, 1), 2] = code
        fitted = fit(spoilt, y, draws=50)
        results[f"{rows} of {code:g}"] = fitted.score(new_x, new_y), fitted.score(new_spoilt, new_y)
    return pd.DataFrame(results, index=["clean new rows", "one new row has the code"]).T.round(3)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (coverage, cycles, outliers, missing_codes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", choices=list(studies))
    for chosen in parser.parse_args().studies or studies:
        print(studies[chosen]().to_string(), end="\n\n", flush=True)
