"""The built-in sets of members."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder

from bmc_ppl._tables import MANY_LEVELS, Schema, dense_encoder

from .bagged_tree import BaggedTree
from .boosting import ObliviousBoosting
from .kernel_ridge import KernelRidgeClassifier, KernelRidgeRegressor
from .member import Member
from .splits import MANY_ROWS

ROWS_PER_TREE = 50_000
# Bounds a forest's memory: a leaf holds one value a class, and its links take as much as 8 more.
VALUES_PER_TREE = 250_000
ROWS_TO_STOP_EARLY = 10


def paper_trees() -> list[Member]:
    return [Member(f"tree_{number}", BaggedTree()) for number in range(1, 11)]


def default_classifiers(schema: Schema, class_counts: NDArray[np.intp]) -> list[Member]:
    """Learners that err differently. Their sizes follow the table's shape; nothing is tuned on its labels."""
    rows = int(class_counts.sum())
    large = rows >= MANY_ROWS
    columns_tried = min(0.6, 4 / math.sqrt(schema.one_hot_width))
    forest = {"criterion": "entropy", **_forest_size(rows, len(class_counts))}
    centres = _centres(rows)
    members = [
        Member("random_forest", RandomForestClassifier(**forest)),
        Member("extra_trees", ExtraTreesClassifier(max_features=columns_tried, **forest)),
        Member("boosting", ObliviousBoosting(400, depth=7) if large else ObliviousBoosting(250, depth=6)),
        Member("logistic", LogisticRegression(alpha=0.5, max_iter=1000)),
        Member("local_kernel", KernelRidgeClassifier(locality=1.5, penalty=0.3, centres=centres)),
        Member("smooth_kernel", KernelRidgeClassifier(locality=0.3, penalty=0.01, centres=centres)),
    ]

    # Stopping early needs a stratified split, and so a few rows of every class.
    stops = bool(large and class_counts.min() >= ROWS_TO_STOP_EARLY)
    deep = HistGradientBoostingClassifier(
        max_iter=400 if stops else 60, early_stopping=stops, l2_regularization=1.0
    )
    if _has_many_levels(schema).any() and class_counts.max() >= 2 * MANY_LEVELS:
        members.append(_on_all_levels("deep_boosting", deep, schema, TargetEncoder()))
    elif large:
        members.append(Member("deep_boosting", deep))
    return members


def default_regressors(schema: Schema, rows: int) -> list[Member]:
    """The same kinds of learner. The Bayesian CMAC is not one, as it would take most of the time."""
    large, forest, centres = rows >= MANY_ROWS, _forest_size(rows, 1), _centres(rows)
    boosting = HistGradientBoostingRegressor(
        max_iter=500 if large else 100,
        early_stopping=large,
        max_leaf_nodes=31 if large else 8,
        min_samples_leaf=20 if large else 5,
    )
    if _has_many_levels(schema).any() and rows >= 2 * MANY_LEVELS:
        boosted = _on_all_levels("boosting", boosting, schema, TargetEncoder(target_type="continuous"))
    else:
        boosted = Member("boosting", boosting)
    # The scaled form bends large values, and a straight line should stay straight.
    linear = make_pipeline(
        StandardScaler(with_mean=False), RidgeCV(np.logspace(-4, 4, 9)) if rows > 4 else Ridge()
    )
    return [
        Member("random_forest", RandomForestRegressor(max_features=0.4, **forest)),
        Member(
            "extra_trees",
            ExtraTreesRegressor(max_features=min(1.0, 6 / math.sqrt(schema.one_hot_width)), **forest),
        ),
        boosted,
        Member("linear", linear, "filled"),
        Member("local_kernel", KernelRidgeRegressor(locality=0.7, penalty=0.01, centres=centres)),
        Member("smooth_kernel", KernelRidgeRegressor(locality=0.1, penalty=1e-4, centres=centres)),
        Member("fine_kernel", KernelRidgeRegressor(locality=3.0, penalty=0.03, centres=centres)),
    ]


def _forest_size(rows: int, outputs: int) -> dict[str, Any]:
    return {
        "n_estimators": 100 if rows >= MANY_ROWS else 150,
        "bootstrap": True,
        "max_samples": ROWS_PER_TREE / rows if rows > ROWS_PER_TREE else None,
        "min_samples_leaf": math.ceil(min(rows, ROWS_PER_TREE) * (outputs + 8) / VALUES_PER_TREE),
    }


def _centres(rows: int) -> int:
    return 1000 if rows <= 2 * ROWS_PER_TREE else 500


def _has_many_levels(schema: Schema) -> NDArray[np.bool_]:
    return np.array([len(column.levels) > MANY_LEVELS for column in schema.columns])


def _on_all_levels(name: str, learner: Any, schema: Schema, encoder: TargetEncoder) -> Member:
    """The other members see only a column's commonest levels. This one learns from them all."""
    many = _has_many_levels(schema)
    parts = [("all", dense_encoder(schema.categorical), np.arange(len(many))), ("levels", encoder, many)]
    return Member(name, make_pipeline(ColumnTransformer(parts), learner), "codes")
