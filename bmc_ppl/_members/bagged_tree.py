"""One of the ten bagged trees of Monteith et al. (2011)."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.tree import DecisionTreeClassifier


def paper_tree(random_state: int | None = None) -> DecisionTreeClassifier:
    """The stand-in for J48: entropy splits, and its two rows a leaf in place of pruning."""
    return DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2, random_state=random_state)


class BaggedTree(ClassifierMixin, BaseEstimator):
    """`paper_tree` on a bootstrap resample."""

    def __init__(self, random_state: int | None = None) -> None:
        self.random_state = random_state

    def fit(self, X: NDArray, y: NDArray, sample_weight: NDArray | None = None) -> Self:
        self._grow(X, y, sample_weight)
        return self

    def fit_held_out(self, X: NDArray, y: NDArray, sample_weight: NDArray | None = None) -> NDArray:
        """Fit, and return probabilities for the rows out of the bag, with NaN for those in it."""
        counts = self._grow(X, y, sample_weight)
        return np.where(counts[:, None] == 0, self.predict_proba(X), np.nan)

    def predict_proba(self, X: NDArray) -> NDArray:
        return self.tree_.predict_proba(X)

    def predict(self, X: NDArray) -> NDArray:
        return self.tree_.predict(X)

    def _grow(self, X: NDArray, y: NDArray, weights: NDArray | None) -> NDArray[np.intp]:
        drawn = np.random.default_rng(self.random_state).integers(len(y), size=len(y))
        counts = np.bincount(drawn, minlength=len(y))
        self.tree_ = paper_tree(self.random_state).fit(X, y, counts if weights is None else counts * weights)
        self.classes_ = self.tree_.classes_
        return counts
