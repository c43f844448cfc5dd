"""The built-in sets of members."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.linear_model import Lasso, LogisticRegression, Ridge, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bmc_ppl._tables import MANY_LEVELS, Schema, keyed_columns

from .bagged_tree import BaggedTree
from .boosting import MANY_CLASSES, ObliviousBoosting
from .kernel_ridge import KernelRidgeClassifier, KernelRidgeRegressor
from .member import Member
from .network import Network
from .relevance import RelevanceKernel
from .splits import MANY_ROWS
from .stopped_boosting import StoppedBoosting
from .stopping import LARGE

ROWS_PER_TREE = 50_000
# Bounds a forest's memory: a leaf holds one value a class, and its links take as much as 8 more.
VALUES_PER_TREE = 250_000
ROWS_TO_STOP_EARLY = 1000
MANY_COLUMNS = 50
# scikit-learn's boosting stops on a stratified split, which needs a few rows of every class.
ROWS_TO_STRATIFY = 10


def paper_trees() -> list[Member]:
    return [Member(f"tree_{number}", BaggedTree()) for number in range(1, 11)]


def default_classifiers(schema: Schema, class_counts: NDArray[np.intp]) -> list[Member]:
    """Learners that err differently. Which ones, and their sizes, follow the table's shape."""
    rows, classes = int(class_counts.sum()), len(class_counts)
    columns_tried = min(0.6, 4 / math.sqrt(schema.one_hot_width))
    forest, centres = {"criterion": "entropy", **_forest_size(rows, classes)}, _centres(rows)
    # A leaf holds a value for each class, so deep trees for many classes would be large.
    rounds, depth = (400, 7) if rows >= MANY_ROWS else (250, 6 if classes <= MANY_CLASSES else 4)
    members = [
        Member("random_forest", RandomForestClassifier(**forest)),
        Member("extra_trees", ExtraTreesClassifier(max_features=columns_tried, **forest)),
        Member("boosting", ObliviousBoosting(rounds, depth)),
        Member("logistic", LogisticRegression(alpha=0.5, max_iter=1000)),
        Member("local_kernel", KernelRidgeClassifier(locality=1.5, penalty=0.3, centres=centres)),
        Member("smooth_kernel", KernelRidgeClassifier(locality=0.3, penalty=0.01, centres=centres)),
    ]
    # The members above see only a column's commonest levels. These two learn from them all.
    if rows >= ROWS_TO_STOP_EARLY or any(len(column.levels) > MANY_LEVELS for column in schema.columns):
        codes = len(keyed_columns(schema))
        members.append(
            Member("shallow_boosting", StoppedBoosting(depth=4, classify=True, codes=codes), "keyed")
        )
        members.append(Member("network", Network(classify=True, codes=codes), "keyed"))
    if rows >= LARGE and class_counts.min() >= ROWS_TO_STRATIFY:
        deep = HistGradientBoostingClassifier(max_iter=400, early_stopping=True, l2_regularization=1.0)
        members.append(Member("deep_boosting", deep))
    return members


def default_regressors(schema: Schema, rows: int) -> list[Member]:
    """The same kinds of learner. The Bayesian CMAC is not one, as it would take most of the time."""
    width, codes, centres = schema.one_hot_width, len(keyed_columns(schema)), _centres(rows)
    forest = ExtraTreesRegressor(max_features=min(1.0, 6 / math.sqrt(width)), **_forest_size(rows, 1))
    # The scaled form bends large values, and a straight line should stay straight.
    linear = make_pipeline(
        StandardScaler(with_mean=False), RidgeCV(np.logspace(-4, 4, 9)) if rows > 4 else Ridge()
    )
    members = [
        Member("extra_trees", forest),
        Member("boosting", StoppedBoosting(codes=codes), "keyed"),
        Member("network", Network(pieces=8, from_line=True, codes=codes), "keyed"),
        Member("log_network", Network(pieces=8, on_logs=True, codes=codes), "keyed"),
        Member("linear", linear, "filled"),
        Member("local_kernel", KernelRidgeRegressor(locality=0.7, penalty=0.01, centres=centres)),
        Member("smooth_kernel", KernelRidgeRegressor(locality=0.1, penalty=1e-4, centres=centres)),
        Member("relevance_kernel", RelevanceKernel(min(centres, 700))),
    ]
    if width >= max(rows / 2, MANY_COLUMNS):
        # The usual rate for the lasso's penalty, which here applies to a standardised outcome.
        lasso = Lasso(0.25 * math.sqrt(math.log(width) / rows), tol=1e-2, max_iter=10_000)
        sparse = TransformedTargetRegressor(lasso, transformer=StandardScaler(), check_inverse=False)
        members.append(Member("sparse_linear", sparse))
    if rows >= LARGE:
        members.append(
            Member("deep_boosting", HistGradientBoostingRegressor(max_iter=500, early_stopping=True))
        )
    return members


def _forest_size(rows: int, outputs: int) -> dict[str, Any]:
    return {
        "n_estimators": 100 if rows >= MANY_ROWS else 150,
        "bootstrap": True,
        "max_samples": ROWS_PER_TREE / rows if rows > ROWS_PER_TREE else None,
        "min_samples_leaf": math.ceil(min(rows, ROWS_PER_TREE) * (outputs + 8) / VALUES_PER_TREE),
    }


def _centres(rows: int) -> int:
    return 1000 if rows <= 2 * ROWS_PER_TREE else 500
