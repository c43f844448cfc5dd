"""Gradient boosting of oblivious trees, with one tree a round for all classes."""

from typing import Any, Self

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import gen_batches

LEAF_PENALTY = 1.0
ROW_SHARE = 0.6
MANY_CLASSES = 25
ROWS_PER_BLOCK = 256


class ObliviousBoosting(ClassifierMixin, BaseEstimator):
    """A member of the default library, for a float matrix with no gaps.

    All nodes on a level of a tree share a split, which regularises small tables, and each leaf holds a
    Newton step for every class. scikit-learn's boosting grows a tree per class and round from Python,
    which on small tables costs more than all other members together.
    """

    def __init__(
        self, rounds: int = 200, depth: int = 6, rate: float = 0.1, random_state: int | None = None
    ) -> None:
        self.rounds = rounds
        self.depth = depth
        self.rate = rate
        self.random_state = random_state

    def fit(self, X: NDArray, y: NDArray, sample_weight: NDArray | None = None) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        rows, columns = X.shape
        edges = bin_edges(X, bins=int(np.clip(rows // 12, 16, 255)))
        weights = np.ones(rows) if sample_weight is None else np.array(sample_weight, dtype=float)
        self.start_ = np.log(np.bincount(codes, weights) + 1)
        self.columns_, cuts, leaves = _boost(
            to_bins(X, edges),
            np.isfinite(edges).sum(1) + 1,
            codes,
            weights,
            np.tile(self.start_, (rows, 1)),
            (self.rounds, self.depth, min(columns, int(2 * np.sqrt(columns)))),
            float(self.rate),
            np.random.default_rng(self.random_state),
        )
        self.thresholds_, self.leaves_ = edges[self.columns_, cuts], compact(leaves)
        return self

    def predict_proba(self, X: NDArray) -> NDArray:
        scores = add_trees(
            X, self.columns_, self.thresholds_, self.leaves_, np.tile(self.start_, (len(X), 1))
        )
        return softmax(scores, axis=1)

    def predict(self, X: NDArray) -> NDArray:
        return self.classes_[self.predict_proba(X).argmax(1)]


def compact(leaves: NDArray) -> NDArray:
    """Leaves to keep. With many classes they are most of a fit's size, and three digits are enough."""
    return leaves.astype(np.float16 if leaves.shape[-1] > MANY_CLASSES else np.float32)


def add_trees(X: NDArray, columns: NDArray, thresholds: NDArray, leaves: NDArray, scores: NDArray) -> NDArray:
    """Add oblivious trees' predictions to the (rows, outputs) ``scores``, in place."""
    leaves = leaves.astype(np.promote_types(leaves.dtype, np.float32), copy=False)
    trees = [np.require(values, requirements=["C", "W"]) for values in (columns, thresholds, leaves)]
    for rows in gen_batches(len(X), ROWS_PER_BLOCK):
        _add_trees(np.array(X[rows].T, order="C"), *trees, scores[rows])
    return scores


def to_bins(X: NDArray, edges: NDArray) -> NDArray[np.uint8]:
    """(columns, rows): how many of its column's edges each value is above."""
    return np.array([np.searchsorted(e, x).astype(np.uint8) for e, x in zip(edges, X.T, strict=True)])


def bin_edges(X: NDArray, bins: int) -> NDArray:
    """(columns, bins) thresholds, midway between neighbouring values and padded with infinity."""
    edges = np.full((X.shape[1], bins), np.inf, X.dtype)
    for row, column in zip(edges, X.T, strict=True):
        values, counts = np.unique(column, return_counts=True)
        below = np.arange(len(values) - 1)
        if len(values) > bins:
            quantiles = np.searchsorted(counts.cumsum(), np.arange(1, bins) * len(column) / bins)
            below = np.unique(np.minimum(quantiles, len(values) - 2))
        row[: len(below)] = (values[below] + values[below + 1]) / 2
    return edges


@njit(nogil=True, cache=True, error_model="numpy")
def _boost(
    binned: NDArray,
    bins: NDArray,
    y: NDArray,
    weights: NDArray,
    scores: NDArray,
    sizes: tuple[int, int, int],
    rate: float,
    rng: Any,
) -> tuple[NDArray, NDArray, NDArray]:
    """Each tree's columns and cuts (rounds, depth), and its leaves (rounds, 2^depth, classes)."""
    rounds, depth, tried = sizes
    rows, classes = scores.shape
    columns, cuts = np.zeros((rounds, depth), np.intp), np.zeros((rounds, depth), np.intp)
    leaves = np.zeros((rounds, 2**depth, classes))
    gradient, curvature = np.empty((rows, classes + 1)), np.empty((rows, classes))
    histogram = np.empty((2 ** (depth - 1), bins.max(), classes + 1))
    order, chosen = np.arange(len(binned)), np.empty(rows, np.intp)
    for tree in range(rounds):
        _differentiate(scores, y, weights, gradient, curvature)
        count = 0
        for row in range(rows):
            chosen[count] = row
            count += rng.random() < ROW_SHARE
        leaf = np.zeros(rows, np.intp)
        for level in range(depth):
            best = -1.0
            for place in range(tried):
                other = place + int(rng.random() * (len(order) - place))
                order[place], order[other] = order[other], order[place]
                column = order[place]
                gain, cut = _best_cut(
                    binned[column], bins[column], leaf, 2**level, chosen[:count], gradient, histogram
                )
                if gain > best:
                    best, columns[tree, level], cuts[tree, level] = gain, column, cut
            for row in range(rows):
                leaf[row] = 2 * leaf[row] + (binned[columns[tree, level], row] > cuts[tree, level])
        step, total = leaves[tree], np.full((2**depth, classes), LEAF_PENALTY)
        for row in range(rows):
            for k in range(classes):
                step[leaf[row], k] += gradient[row, k]
                total[leaf[row], k] += curvature[row, k]
        for node in range(2**depth):
            for k in range(classes):
                step[node, k] = rate * min(max(step[node, k] / total[node, k], -8.0), 8.0)
        for row in range(rows):
            for k in range(classes):
                scores[row, k] += step[leaf[row], k]
    return columns, cuts, leaves


@njit(nogil=True, cache=True, error_model="numpy")
def _differentiate(
    scores: NDArray, y: NDArray, weights: NDArray, gradient: NDArray, curvature: NDArray
) -> None:
    """Fill in the log likelihood's derivatives. The gradient's last column is the mean curvature."""
    rows, classes = scores.shape
    for row in range(rows):
        top, total, mean = -np.inf, 0.0, 0.0
        for k in range(classes):
            top = max(top, scores[row, k])
        for k in range(classes):
            gradient[row, k] = np.exp(scores[row, k] - top)
            total += gradient[row, k]
        for k in range(classes):
            p = gradient[row, k] / total
            gradient[row, k] = weights[row] * ((y[row] == k) - p)
            curvature[row, k] = weights[row] * p * (1 - p)
            mean += curvature[row, k] / classes
        gradient[row, classes] = mean


@njit(nogil=True, cache=True, error_model="numpy")
def _best_cut(
    column: NDArray,
    bins: int,
    leaf: NDArray,
    nodes: int,
    rows: NDArray,
    gradient: NDArray,
    histogram: NDArray,
) -> tuple[float, int]:
    """The best score, summed over a level's nodes, of any cut of one column, and the last bin to its left."""
    classes = gradient.shape[1] - 1
    for node in range(nodes):
        for cut in range(bins):
            for k in range(classes + 1):
                histogram[node, cut, k] = 0.0
    for row in rows:
        node, cut = leaf[row], column[row]
        for k in range(classes + 1):
            histogram[node, cut, k] += gradient[row, k]
    gains = np.zeros(bins)
    for node in range(nodes):
        for cut in range(1, bins):
            for k in range(classes + 1):
                histogram[node, cut, k] += histogram[node, cut - 1, k]
        if histogram[node, bins - 1, classes] == 0:
            continue
        for cut in range(bins - 1):
            left, right = 0.0, 0.0
            for k in range(classes):
                left += histogram[node, cut, k] ** 2
                right += (histogram[node, bins - 1, k] - histogram[node, cut, k]) ** 2
            mass = histogram[node, cut, classes]
            gains[cut] += left / (mass + LEAF_PENALTY)
            gains[cut] += right / (histogram[node, bins - 1, classes] - mass + LEAF_PENALTY)
    best = 0
    for cut in range(bins):
        if gains[cut] > gains[best]:
            best = cut
    return gains[best], best


@njit(nogil=True, cache=True)
def _add_trees(
    by_column: NDArray, columns: NDArray, thresholds: NDArray, leaves: NDArray, scores: NDArray
) -> None:
    """A level compares a run of rows with one threshold, which vectorises."""
    leaf = np.empty(len(scores), np.uint32)
    for tree in range(len(columns)):
        leaf[:] = 0
        for level in range(columns.shape[1]):
            values, threshold = by_column[columns[tree, level]], thresholds[tree, level]
            for row in range(len(leaf)):
                leaf[row] = 2 * leaf[row] + (values[row] > threshold)
        for k in range(scores.shape[1]):
            for row in range(len(leaf)):
                scores[row, k] += leaves[tree, leaf[row], k]
