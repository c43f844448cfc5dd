"""Predict with scikit-learn's forests a tree at a time, which is quicker than their own ``predict``."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.utils.validation import validate_data

from .blocks import in_blocks
from .flat_forest import FlatForest

FORESTS = (RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor)


def is_plain_forest(estimator: Any, X: Any) -> bool:
    """Whether `predict_forest` applies. A forest with threads of its own is left to use them."""
    return (
        type(estimator) in FORESTS
        and estimator.n_jobs is None
        and estimator.n_outputs_ == 1
        and estimator.is_categorical_ is None
        and not sparse.issparse(X)
        and hasattr(X, "shape")
        and X.shape[1:] == (estimator.n_features_in_,)
    )


def predict_forest(forest: Any, X: Any) -> NDArray[np.float64]:
    """(rows, outputs): the mean of the trees' leaves, with no job made for each tree."""
    trees = [estimator.tree_ for estimator in forest.estimators_]
    # On a few rows, checking a frame costs about as much as the trees.
    named = isinstance(X, pd.DataFrame) and list(X) == list(getattr(forest, "feature_names_in_", []))
    values = X.to_numpy() if named else X
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf" and not np.isinf(values).any():
        X = values.astype(np.float32)
    else:
        X = validate_data(forest, X, reset=False, dtype=np.float32, ensure_all_finite="allow-nan")
    # Copying a node costs about what it saves on two rows.
    if len(X) > 2 * trees[0].node_count and forest.max_leaf_nodes is None and not np.isnan(X).any():
        return in_blocks(FlatForest().fit(forest).predict_proba, X)
    # Rows that share a leaf of one tree take similar paths in all, which the processor then foresees.
    order = trees[0].apply(X).argsort()
    X = X[order]
    total = trees[0].predict(X)
    for tree in trees[1:]:
        total += tree.predict(X)
    mean = np.empty_like(total)
    mean[order] = total / len(trees)
    return mean
