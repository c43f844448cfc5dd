"""One small fit of every kind, on a table as users hold it."""

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

import bmc_ppl as bmc

FEW = {"draws": 20, "tune": 50, "chains": 2, "compute_convergence_checks": False}
SEEDED = {"sample_kwargs": FEW, "random_state": 0}
KINDS = {
    "classifier": lambda: bmc.BMCClassifier(**SEEDED),
    "grid": lambda: bmc.BMCClassifier("trees", method="grid", **SEEDED),
    "regressor": lambda: bmc.BMCRegressor(**SEEDED),
    "bcmac": lambda: bmc.BCMACRegressor(**SEEDED),
    "network": lambda: bmc.BNNRegressor(3, cycles=2, **SEEDED),
    "cmac": lambda: bmc.CMACRegressor(random_state=0),
}
BAYESIAN = [kind for kind in KINDS if kind != "cmac"]


def table(rows=60, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "dose $x$": rng.uniform(-2, 2, rows).round(3),
            "count": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(5, size=rows)),
            "site": rng.choice(["north", "south", "<b>east</b>"], rows),
            "smoker": rng.random(rows) < 0.5,
            "day": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(400, size=rows), "D"),
            "empty": np.nan,
            "constant": 1.0,
            "id": [f"{seed}-{row}" for row in range(rows)],
        },
        index=[f"r{row}" for row in range(rows)],
    )
    return X, np.sin(X["dose $x$"]) + (X["site"] == "north") + 0.1 * rng.standard_normal(rows)


def target(estimator, y):
    return np.where(y > 0.3, "high", "low") if is_classifier(estimator) else y


def fitted(kind, X=None):
    estimator, (own, y) = KINDS[kind](), table()
    return estimator.fit(own if X is None else X, target(estimator, y))


def numbers(fit, X):
    return fit.predict_proba(X) if is_classifier(fit) else fit.predict(X)


def unknowns(model):
    """What a trace must hold. A bagged model's row counts are drawn from their prior, and are not kept."""
    return {variable.name for variable in model.free_RVs} - {"row_counts"}
