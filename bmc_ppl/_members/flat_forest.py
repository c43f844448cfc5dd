"""A fitted forest as a few long arrays, which are small to save and quick to predict with."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numba import njit
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, is_classifier

# These rows go down one tree, a few levels at a time, before the next.
ROWS_PER_BLOCK, LEVELS_PER_PASS = 2048, 3


class FlatForest(BaseEstimator):
    """What predicting needs of a scikit-learn forest, for rows with no gaps: 12 bytes a node, not over 70.

    ``nodes_`` has each node's column and right child, and its left child is the next node. A leaf is its own
    right child, with a threshold of NaN. In place of a column it has -1 - its line of ``values_``.
    """

    def fit(self, forest: Any) -> Self:
        """Copy a fitted forest, whose trees are in depth-first order."""
        trees = [estimator.tree_ for estimator in forest.estimators_]
        self.roots_ = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        leaf = np.concatenate([tree.children_left < 0 for tree in trees])
        right = np.concatenate([t.children_right + root for t, root in zip(trees, self.roots_, strict=True)])
        self.nodes_ = np.column_stack([np.concatenate([t.feature for t in trees]), right]).astype(np.int32)
        self.nodes_[leaf] = np.column_stack([-1 - np.arange(leaf.sum()), np.flatnonzero(leaf)])
        self.values_ = np.concatenate([tree.value[tree.children_left < 0, 0] for tree in trees])
        # scikit-learn compares single precision with double, which rounding down preserves.
        exact = np.where(leaf, np.nan, np.concatenate([tree.threshold for tree in trees]))
        near = exact.astype(np.float32)
        self.thresholds_ = np.where(near > exact, np.nextafter(near, np.float32(-np.inf)), near)
        self.classes_ = forest.classes_ if is_classifier(forest) else None
        return self

    def compacted(self, forest: Any) -> Self:
        """To keep in place of ``forest``: leaves that are alike share a line of ``values_``."""
        lines = pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(self.values_), index=False))[0]
        self.nodes_[self.nodes_[:, 0] < 0, 0] = -1 - lines
        self.values_ = self.values_[np.unique(lines, return_index=True)[1]]
        self.feature_importances_ = forest.feature_importances_
        return self

    def predict_proba(self, X: NDArray) -> NDArray:
        """(rows, outputs): the mean of the trees' leaves."""
        arrays = (np.asarray(X, np.float32), self.roots_, self.nodes_, self.thresholds_, self.values_)
        return _sum_leaves(*(np.require(array, requirements=["C", "W"]) for array in arrays)) / len(
            self.roots_
        )

    def predict(self, X: NDArray) -> NDArray:
        mean = self.predict_proba(X)
        return mean[:, 0] if self.classes_ is None else self.classes_[mean.argmax(axis=1)]


@njit(nogil=True, cache=True)
def _sum_leaves(X: NDArray, roots: NDArray, nodes: NDArray, thresholds: NDArray, values: NDArray) -> NDArray:
    """A row's path is a chain of branches that the processor cannot predict, so this has no branches.

    Several rows' steps then overlap. Indices are unsigned, which spares the check for negative ones.
    """
    total, cells = np.zeros((len(X), values.shape[1])), X.ravel()
    at, going = np.empty(ROWS_PER_BLOCK, np.uint32), np.empty(ROWS_PER_BLOCK, np.uint32)
    for start in range(0, len(X), ROWS_PER_BLOCK):
        sums = total[start : start + ROWS_PER_BLOCK]
        for root in roots:
            count = len(sums)
            for row in range(count):
                at[row], going[row] = root, row
            while count:
                left = 0
                for i in range(count):
                    row = going[i]
                    node, first = at[row], (start + row) * X.shape[1]
                    for _ in range(LEVELS_PER_PASS):
                        right = np.uint32(nodes[node, 1])
                        below = cells[np.uint64(first + max(nodes[node, 0], 0))] <= thresholds[node]
                        node = np.uint32(right + ((node + np.uint32(1) - right) & -np.uint32(below)))
                    at[row], going[np.uint32(left)] = node, row
                    left += nodes[node, 0] >= 0
                count = left
            for row in range(len(sums)):
                line = np.uint32(-1 - nodes[at[row], 0])
                for k in range(values.shape[1]):
                    sums[row, k] += values[line, k]
    return total
