"""Refuse a prefit member that trained on the rows that it is to be weighed on.

A perfect score alone proves nothing, since the problem may be easy or free of noise. So each check looks for
a sign that new rows would not give.
"""

import warnings
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from bmc_ppl._tables import MANY_LEVELS

from .errors import MemberError, blaming
from .forests import FORESTS
from .member import Fit, Member, adopt
from .parts import seeded
from .training import Training

LEAST_ROWS, MOST_ROWS = 20, 2000
# A regressor is suspect if its error is under this share of the outcome's spread.
SUSPECT_ERROR = 0.05
# So many rows must be right that should have been as often wrong.
LEAST_SURPRISES = 10


def refuse_if_memorised(member: Member, training: Training, predicted: NDArray[np.float64]) -> None:
    """``predicted`` is the member's (rows, outputs) for the rows of ``training``."""
    if len(predicted) < LEAST_ROWS:
        return
    errors = _errors(predicted, training.y)
    perfect = (
        not errors.any() if training.classes is not None else _rms(errors) < SUSPECT_ERROR * training.y.std()
    )
    try:
        with blaming(member.name), warnings.catch_warnings(action="ignore"):
            estimator = member.estimator
            while isinstance(estimator, FrozenEstimator):
                estimator = estimator.estimator
            memorised = _holds_the_rows(estimator, training, perfect) or (
                perfect and _is_a_fit_to_the_rows(estimator, training, errors)
            )
    except MemberError:  # One that cannot be inspected or fitted again gets the benefit of the doubt.
        return
    if memorised:
        raise ValueError(
            f"Member {member.name!r} fits these rows impossibly well, so it was trained on them. Give `fit` "
            "rows that are new to a prefit member, or give the member unfitted."
        )


def _holds_the_rows(estimator: Any, training: Training, perfect: bool) -> bool:
    """Trees and nearest neighbours keep their training rows, so even a part of those is recognised."""
    steps = []
    while (inner := getattr(estimator, "best_estimator_", estimator)) is not estimator or isinstance(
        inner, Pipeline
    ):
        if isinstance(inner, Pipeline):
            steps += [step for _, step in inner.steps[:-1] if hasattr(step, "transform")]
            inner = inner.steps[-1][1]
        estimator = inner
    tree = estimator.estimators_[0] if isinstance(estimator, FORESTS) else estimator
    is_tree, classify = hasattr(getattr(tree, "tree_", None), "n_node_samples"), training.classes is not None
    if not (is_tree or hasattr(estimator, "kneighbors")) or (not perfect and (classify or not is_tree)):
        return False
    rows = _spread(len(training.y))
    X, y = _safe_indexing(training.rows.table, rows), training.y[rows]
    X = Fit((steps or [estimator])[0], None).own_columns(X)
    for step in steps:
        X = step.transform(X)
    if not is_tree:
        # Measurements, unlike categories, do not recur in new rows.
        distances = estimator.kneighbors(X, 2)[0]
        gaps = distances[:, 1][distances[:, 0] <= 1e-4 * distances[:, 1]]
        return len(gaps) > 0.9 * len(y) and len(np.unique(gaps.astype(np.float32))) > len(y) / 2
    leaves = tree.apply(X) if tree is estimator else estimator.apply(X)[:, 0]
    sizes = tree.tree_.n_node_samples[leaves]
    if classify:
        # A leaf of one or two rows is a guess, which is often wrong on new ones. A forest outvotes it.
        return tree is estimator and len(np.unique(leaves[sizes <= 2])) >= 1.5 * LEAST_SURPRISES
    # Even where inputs recur, at most 1/e of new rows meet an input that training had exactly once.
    recalled = np.unique(leaves[(sizes == 1) & np.isclose(tree.tree_.value[leaves, 0, 0], y, 1e-12, 0)])
    return (
        len(np.unique(y)) > min(MANY_LEVELS, len(y) / 2)
        and len(recalled) > 0.37 * len(y) + 1.5 * len(y) ** 0.5
    )


def _is_a_fit_to_the_rows(estimator: Any, training: Training, errors: NDArray) -> bool:
    """Whether a refit predicts unseen rows far worse, and yet a refit on all rows is the member over again.

    An honest member that learnt from more rows also beats the first, but differs from the second.
    """
    table, y, rng = training.rows.table, training.y, np.random.default_rng(0)

    def refit(rows: NDArray, seed: int) -> Fit:
        X = Fit(estimator, None).own_columns(_safe_indexing(table, rows))
        fitted = seeded(estimator, seed, classify=training.classes is not None)
        return adopt(fitted.fit(X, _safe_indexing(training.labels, rows)), training.classes)

    train, test = np.array_split(rng.permutation(_spread(len(y))), 2)
    unseen = _errors(refit(train, 0).predict(_safe_indexing(table, test), training.outputs), y[test])
    if training.classes is not None:
        worse = unseen.sum() >= LEAST_SURPRISES / 2
    else:
        worse = _rms(unseen) > 3 * _rms(errors) + SUSPECT_ERROR * y.std()
    if not worse or len(getattr(table, "shape", ())) != 2:
        return False
    between = _mixed_rows(table, rng)
    fits = [adopt(estimator, training.classes), *(refit(np.arange(len(y)), seed) for seed in (1, 2))]
    given, first, second = (fit.predict(between, training.outputs) for fit in fits)
    partial = refit(train, 0).predict(between, training.outputs)
    # Two refits differ by their seeds alone. A fit to other rows differs by about as much as a fit to half.
    return _rms(given - first) < min(
        1.25 * _rms(second - first) + 0.2 * _rms(partial - first), 0.7 * _rms(partial - first)
    )


def _mixed_rows(table: Any, rng: np.random.Generator) -> Any:
    """New rows, each with the even columns of one row and the odd columns of another."""
    count, width = table.shape
    one, other = (_safe_indexing(table, rng.integers(count, size=500)) for _ in range(2))
    if nw.dependencies.is_into_dataframe(table) and not isinstance(table, pd.DataFrame):
        first, second = nw.from_native(one), nw.from_native(other)
        return first.with_columns(second[name] for name in second.columns[1::2]).to_native()
    if isinstance(table, pd.DataFrame):
        for place in range(1, width, 2):
            one.isetitem(place, other.iloc[:, place].array)
        return one
    if sparse.issparse(table):
        odd = np.arange(width) % 2
        return (one.multiply(1 - odd) + other.multiply(odd)).tocsr()
    return np.where(np.arange(width) % 2, other, one) if width > 1 else (one + other) / 2


def _spread(count: int) -> NDArray[np.intp]:
    return np.arange(0, count, 1 + (count - 1) // MOST_ROWS)


def _errors(predicted: NDArray, y: NDArray) -> NDArray:
    return predicted[:, 0] - y if predicted.shape[1] == 1 else predicted.argmax(axis=1) != y


def _rms(values: NDArray) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=np.float64))))
