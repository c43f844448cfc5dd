"""Inputs that summarise the training targets: a ridge regression's line, and means for each level.

A training row gets summaries that leave its own target out, so that they are worth as much there as on new
rows. What is learnt is a dict of arrays.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

PENALTIES = np.logspace(-2, 5, 15)
MOST_LINE_COLUMNS = 500
# A number column is read as levels too, as ids often are, if it has this many values and they repeat.
FEWEST_LEVELS = 8
# Levels must explain what the line leaves by this many standard errors. Only the clearest columns are used.
EVIDENCE, MOST_KEYS = 3.0, 6
MOST_OUTPUTS, MEAN_FOLDS = 8, 10


def learn_summaries(
    X: NDArray, targets: NDArray, weights: NDArray, codes: int, rng: np.random.Generator
) -> tuple[dict[str, Any], NDArray, NDArray]:
    """What `summarise` needs, then its results for the training rows."""
    width = X.shape[1] - codes
    # With many classes, the commonest stand for them all.
    targets = targets[:, np.argsort(-weights @ targets, kind="stable")[:MOST_OUTPUTS]]
    learnt, line = _ridge(X[:, :width], targets, weights)
    centred, residuals = targets - learnt["intercept"], targets - line
    found = []
    for column in range(X.shape[1]):
        levels = np.unique(X[:, column])
        if column >= width or FEWEST_LEVELS <= len(levels) <= 0.6 * len(X):
            found.append((_shrinkage(np.searchsorted(levels, X[:, column]), residuals, weights)[1], column))
    keys = [(column, residuals) for z, column in sorted(found, reverse=True)[:MOST_KEYS] if z > EVIDENCE]
    keys += [(column, centred) for column in range(width, X.shape[1])]

    learnt["keys"], inputs = [], [X[:, :width]]
    fold = rng.permutation(len(X)) % MEAN_FOLDS
    for column, values in keys:
        levels, level = np.unique(X[:, column], return_inverse=True)
        prior = _shrinkage(level, values, weights)[0]
        cells = _sums(level * MEAN_FOLDS + fold, values, weights, len(levels) * MEAN_FOLDS)
        cells = cells.reshape(len(levels), MEAN_FOLDS, -1)
        whole = cells.sum(axis=1)
        rest = whole[level] - cells[level, fold]
        means = rest[:, 1:] / (rest[:, :1] + prior)
        unit = means.std() + 1e-9
        inputs.append(means / unit)
        learnt["keys"].append((column, levels, whole[:, 1:] / (whole[:, :1] + prior) / unit))
    return learnt, np.hstack(inputs, dtype=np.float32), line


def summarise(learnt: dict[str, Any], X: NDArray, codes: int) -> tuple[NDArray, NDArray]:
    """The rows' inputs, with level means in place of the codes, and their line. A new level's mean is 0."""
    inputs = [X[:, : X.shape[1] - codes]]
    for column, levels, means in learnt["keys"]:
        level = np.searchsorted(levels, X[:, column]).clip(max=len(levels) - 1)
        inputs.append(means[level] * (levels[level] == X[:, column])[:, None])
    inside = X.take(learnt["columns"], axis=1).clip(*learnt["range"]) - learnt["centre"]
    with np.errstate(over="ignore"):
        return np.hstack(inputs, dtype=np.float32), learnt["intercept"] + inside @ learnt["slopes"]


def _ridge(X: NDArray, targets: NDArray, weights: NDArray) -> tuple[dict[str, Any], NDArray]:
    """The line whose penalty has the least leave-one-out error, and those leave-one-out predictions."""
    centre, intercept = weights @ X / weights.sum(), weights @ targets / weights.sum()
    root = np.sqrt(weights)[:, None]
    design, outcome, columns = root * (X - centre), root * (targets - intercept), np.arange(X.shape[1])
    if min(X.shape) > MOST_LINE_COLUMNS:
        columns = np.argsort(-np.square(design.T @ outcome).sum(axis=1))[:MOST_LINE_COLUMNS]
        design = design[:, columns]
    if len(design) > len(columns):
        squares, axes = np.linalg.eigh(design.T @ design)
        components = design @ axes
    else:
        squares, axes = np.linalg.eigh(design @ design.T)
        components = axes * np.sqrt(squares.clip(min=0))
    projected, squared = components.T @ outcome, components**2

    def errors(penalty: float) -> tuple[NDArray, NDArray]:
        inverse = 1 / (squares.clip(min=0) + penalty)
        error = outcome - components @ (inverse[:, None] * projected)
        return error, error / (1 - weights / weights.sum() - squared @ inverse).clip(min=1e-9)[:, None]

    penalty = min(PENALTIES, key=lambda penalty: np.square(errors(penalty)[1]).sum())
    error, left_out = errors(penalty)
    learnt = {"columns": columns, "centre": centre[columns], "intercept": intercept}
    learnt |= {"slopes": design.T @ error / penalty, "range": np.array([X.min(0), X.max(0)])[:, columns]}
    return learnt, targets - left_out / root


def _sums(level: NDArray, values: NDArray, weights: NDArray, size: int = 0) -> NDArray:
    """For each level, its weight and then its weighted sums."""
    return np.column_stack([np.bincount(level, weights * v, size) for v in (1.0, *values.T)])


def _shrinkage(level: NDArray, values: NDArray, weights: NDArray) -> tuple[float, float]:
    """The variance within levels over that between them, and a z score for the latter, by one-way ANOVA."""
    sums = _sums(level, values, weights)
    sizes, levels, rows = sums[:, 0], len(sums), len(level)
    if not 1 < levels < rows:
        return float(rows), 0.0
    explained = (sums[:, 1:] ** 2 / sizes[:, None]).sum()
    between = explained / (levels - 1)
    within = max(weights @ (values**2).sum(axis=1) - explained, 1e-12) / (rows - levels)
    size = (sizes.sum() - sizes @ sizes / sizes.sum()) / (levels - 1)
    ratio = size * within / max(between - within, 0.05 * within)
    return max(ratio, 0.1), (between / within - 1) / np.sqrt(2 / (levels - 1) + 2 / (rows - levels))
