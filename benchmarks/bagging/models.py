"""Seeded models for the bagging benchmarks. Each keeps every per-row array in ``pm.Data``."""

import numpy as np
import pymc as pm


def linear(rows: int = 200, inputs: int = 5) -> pm.Model:
    """Inputs correlated at 0.96, and noise that grows with the first."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 1)) + 0.2 * rng.normal(size=(rows, inputs))
    y = X.sum(axis=1) + rng.normal(size=rows) * (0.5 + abs(X[:, 0]))
    with pm.Model() as model:
        mean = pm.Data("X", X) @ pm.Normal("beta", 0, 10, shape=inputs)
        pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=pm.Data("outcome", y))
    return model


def logistic(rows: int = 200, inputs: int = 4) -> pm.Model:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, inputs))
    y = (X @ np.linspace(-1, 1.5, inputs) + rng.logistic(size=rows) > 0).astype(int)
    with pm.Model() as model:
        logit = pm.Normal("intercept", 0, 2) + pm.Data("X", X) @ pm.Normal("beta", 0, 2, shape=inputs)
        pm.Bernoulli("y", logit_p=logit, observed=pm.Data("outcome", y))
    return model


def hierarchical(rows: int = 120, groups: int = 8) -> pm.Model:
    """Non-centred group effects, with their mean and both scales unknown."""
    rng = np.random.default_rng(0)
    group = rng.integers(groups, size=rows)
    y = rng.normal(size=groups)[group] + rng.normal(size=rows)
    with pm.Model() as model:
        effect = pm.Normal("mu", 0, 2) + pm.HalfNormal("tau", 1) * pm.Normal("z", shape=groups)
        mean = pm.Deterministic("effect", effect)[pm.Data("group", group)]
        pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=pm.Data("outcome", y))
    return model


def outlier(rows: int = 100) -> pm.Model:
    """One value 15 standard deviations out, which a third of the resamples leave out."""
    y = np.append(np.random.default_rng(0).normal(size=rows - 1), 15)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 10), pm.HalfNormal("sigma", 5), observed=pm.Data("outcome", y))
    return model


def resamples(model: pm.Model, count: int) -> list[dict[str, np.ndarray]]:
    """Bootstrap copies of the model's data, with the rows really repeated."""
    data = {variable.name: variable.get_value() for variable in model.data_vars}
    rows = len(data["outcome"])
    picks = np.random.default_rng(1).integers(rows, size=(count, rows))
    return [{name: values[pick] for name, values in data.items()} for pick in picks]
