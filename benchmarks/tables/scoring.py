"""Score a learner on the tables that `splits` wrote. This file needs only NumPy, pandas and scikit-learn."""

import resource
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

LEVELS = np.arange(1, 20) / 20


def read_split(path):
    """Training inputs and targets, then test inputs and targets."""
    table = pd.read_parquet(path)
    train, y = table.pop("train"), table.pop("target")
    return table[train], y[train], table[~train], y[~train]


def pinball(y, quantiles):
    error = np.asarray(y)[:, None] - quantiles
    return np.maximum(LEVELS * error, (LEVELS - 1) * error).mean()


def cpu_seconds():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def score(learner, name, paths, output):
    """Append a line for each table to ``output``.

    ``learner(kind, X, y, new)`` returns a dict with any of "mean", "quantiles" (at ``LEVELS``) and
    "probabilities" (a frame with a column for each class), or None for a kind that it does not take.
    """
    for path in paths:
        kind, table = path.stem.split("-", 1)
        X, y, new, truth = read_split(path)
        started = cpu_seconds()
        if (found := learner(kind, X, y, new)) is None:
            continue
        line = {"learner": name, "table": table, "cpu_seconds": round(cpu_seconds() - started, 2)}
        line |= dict.fromkeys(["rmse", "pinball", "log_loss"])
        if "mean" in found:
            line["rmse"] = np.sqrt(np.mean((truth - np.asarray(found["mean"])) ** 2))
        if "quantiles" in found:
            line["pinball"] = pinball(truth, found["quantiles"])
        if "probabilities" in found:
            probabilities = found["probabilities"].sort_index(axis=1).astype(float)
            probabilities = probabilities.div(probabilities.sum(axis=1), axis=0)
            line["log_loss"] = log_loss(truth, probabilities, labels=probabilities.columns)
        header = not Path(output).exists()
        pd.DataFrame([line]).to_csv(output, mode="a", header=header, index=False, float_format="%.6g")
        print(line, flush=True)
