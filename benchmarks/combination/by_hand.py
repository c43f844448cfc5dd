"""Each pool, and `averaging`, as a careful user would write it in plain PyMC.

The data is prepared in NumPy and kept in ``pm.Data``. Names and priors are the builders', so the two log
densities are equal up to a constant.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from benchmarks.combination.members import class_probabilities, log_densities

POOLS = ("density", "linear", "sharpened", "geometric", "normal", "student")


def problem(pool, rows, options=(), members=10, classes=3, seed=0):
    """The builder's arguments. ``options`` are any of "mask", "row_weights" and "varying"."""
    rng = np.random.default_rng(seed)
    if pool == "density":
        arguments = {"predictions": log_densities(rows, members, seed)}
    elif pool in ("normal", "student"):
        y = rng.standard_normal(rows)
        arguments = {"predictions": y[:, None] + rng.standard_normal((rows, members)), "y": y, "noise": pool}
    else:
        probabilities, y = class_probabilities(rows, members, classes, seed)
        arguments = {"predictions": probabilities, "y": y, "pool": pool}
    extras = {
        "mask": (rng.random((rows, members)) < 0.7) | (np.arange(members) == 0),
        "row_weights": rng.uniform(0.5, 2, rows),
        "varying": {"x": rng.standard_normal(rows)},
    }
    return arguments | {option: extras[option] for option in options}


def combination(predictions, y=None, pool=None, noise=None, mask=None, row_weights=None, varying=None):
    members = predictions.shape[1]
    weights = pm.Dirichlet("w", np.ones(members))
    if varying is not None:
        x = pm.Data("x", ((varying["x"] - varying["x"].mean()) / varying["x"].std())[:, None])
        effect = pm.ZeroSumNormal("w_x_effect", sigma=2.0, shape=(1, members))
        weights = pt.special.softmax(pt.log(weights) + x @ effect, axis=1)

    def pooled(name, values):
        """The weighted sum over the members, which are the last axis."""
        data = pm.Data(name, np.ascontiguousarray(values, dtype=float))
        if varying is not None:
            return (data * (weights if data.ndim == 2 else weights[:, None])).sum(axis=-1)
        return data @ weights if data.ndim == 2 else pt.tensordot(data, weights, axes=1)

    def mean(values):
        if mask is None:
            return pooled("values", values)
        if values.ndim == 2:
            return pooled("values", values * mask) / pooled("mask", mask)
        return pooled("values", values * mask[:, None]) / pooled("mask", mask)[:, None]

    if noise is not None:
        logp = _noise(noise, mean(predictions), predictions, y)
    elif pool in (None, "linear"):
        logp = pt.log(mean(np.exp(predictions) if y is None else predictions[np.arange(len(y)), :, y]))
    else:
        by_class = predictions.transpose(0, 2, 1)
        scores = pt.log(mean(by_class)) if pool == "sharpened" else mean(np.log(by_class))
        logits = pm.LogNormal("w_sharpness", 0.0, 0.5) * scores
        logp = pt.special.log_softmax(logits, axis=1)[pt.arange(logits.shape[0]), pm.Data("y", y)]
    pm.Potential("likelihood", (logp if row_weights is None else pm.Data("counts", row_weights) * logp).sum())


def _noise(noise, mean, predictions, y):
    sigma = pm.LogNormal("w_sigma", np.log(np.median(np.abs(predictions - y[:, None]), axis=0).min()), 1.5)
    if noise == "normal":
        return pm.logp(pm.Normal.dist(mean, sigma), pm.Data("y", y))
    nu = pm.LogNormal("w_nu", np.log(8.0), 1.0)
    return pm.logp(pm.StudentT.dist(nu, mu=mean, sigma=sigma * nu / (nu + 1)), pm.Data("y", y))


def mixture(y, members, builder=None):
    """Normal members with unknown means: through ``builder``, or by hand."""
    densities = pm.logp(pm.Normal.dist(pm.Normal("mu", np.arange(members))), pm.Data("y", y)[:, None])
    if builder is not None:
        builder("w", densities)
    else:
        log_weights = pt.log(pm.Dirichlet("w", np.ones(members)))
        pm.Potential("likelihood", pt.logsumexp(log_weights + densities, axis=1).sum())


def averaging(predictions, y, over):
    rows, members, classes = predictions.shape

    def log_likelihood(right):
        noise = pt.minimum(1 - right / rows, 1 - 1 / classes)
        return pt.special.xlogy(right, 1 - noise) + pt.special.xlogy(rows - right, noise / (classes - 1))

    if over == "members":
        right = pm.Data("right", (predictions.argmax(axis=2) == y[:, None]).sum(axis=0))
        pm.Potential(
            "likelihood", log_likelihood(right[pm.Categorical("w_choice", np.ones(members) / members)])
        )
        return
    votes = (
        pm.DiscreteUniform("w_votes", 1, 3, shape=members)
        if over == "grid"
        else pm.Dirichlet("w", np.ones(members))
    )
    pooled = pt.tensordot(pm.Data("values", predictions.transpose(0, 2, 1).copy()), votes, axes=1)
    pm.Potential("likelihood", log_likelihood(pt.eq(pooled.argmax(axis=1), pm.Data("y", y)).sum()))
