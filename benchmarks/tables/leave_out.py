"""What each built-in member is worth: ``python -m benchmarks.tables.leave_out PREDICTIONS``.

PREDICTIONS is the folder that ``ours --predictions`` wrote. The pool is fitted again without each member, at
its posterior mode, which is far quicker than sampling it. A figure is the percentage by which the test RMSE
or log loss then rises.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from .ours import halves


def rmse(held_out, y, new, truth):
    centre = np.median(y)
    table = np.c_[held_out, y] - centre
    gram = table.T @ table

    def cost(values):
        weights, log_slope = softmax(values[1:]), values[0]
        mix = np.r_[np.exp(log_slope) * weights, -1]
        return len(y) * np.log(mix @ gram @ mix) - np.log(weights).sum() + (log_slope / 0.1) ** 2

    best = minimize(cost, np.zeros(1 + new.shape[1])).x
    return np.sqrt(np.mean((centre + np.exp(best[0]) * (new - centre) @ softmax(best[1:]) - truth) ** 2))


def log_loss(held_out, y, new, truth):
    _, members, classes = new.shape
    observed = np.eye(classes)[y]

    def unpack(values):
        return softmax(values[:members]), np.exp(values[members]), values[members + 1 :]

    def cost(values):
        weights, sharpness, offsets = unpack(values)
        mean, others = weights @ held_out, values[members:]
        logs = log_softmax(sharpness * np.log(mean) + offsets, axis=1)
        error = np.exp(logs) - observed
        by_weight = weights * sharpness * np.einsum("rmc,rc->m", held_out, error / mean) - 0.5
        by_other = np.r_[sharpness * (error * np.log(mean)).sum(), error.sum(axis=0)] + others
        value = -(logs * observed).sum() - np.log(weights).sum() / 2 + others @ others / 2
        return value, np.r_[by_weight - weights * by_weight.sum(), by_other]

    weights, sharpness, offsets = unpack(minimize(cost, np.zeros(members + 1 + classes), jac=True).x)
    logs = log_softmax(sharpness * np.log(weights @ new) + offsets, axis=1)
    return -logs[np.arange(len(truth)), truth].mean()


def rises(path):
    saved = np.load(path)
    held_out, y, new, truth, members = (saved[key] for key in ("held_out", "y", "new", "truth", "members"))
    loss, rows = rmse if new.ndim == 2 else log_loss, np.isfinite(held_out).reshape(len(y), -1).all(axis=1)

    def without(member):
        return loss(held_out[rows][:, members != member], y[rows], new[:, members != member], truth)

    return 100 * (pd.Series({member: without(member) for member in members}) / without("") - 1)


if __name__ == "__main__":
    for kind in ("number", "class"):
        paths = sorted(Path(sys.argv[1]).glob(f"{kind}-*.npz"))
        table = pd.DataFrame({path.stem.split("-", 1)[1]: rises(path) for path in paths}).T
        summary = (
            table.groupby(halves().reindex(table.index, fill_value="mean"))
            .mean()
            .T.assign(most=table.max(), where=table.idxmax())
        )
        print(kind, summary.round(2).to_string(), sep="\n")
