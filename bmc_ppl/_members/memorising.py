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
    classify, error = training.classes is not None, _rms(_errors(predicted, training.y))
    perfect = error == 0 if classify else error < SUSPECT_ERROR * training.y.std()
    estimator = member.estimator
    while isinstance(estimator, FrozenEstimator):
        estimator = estimator.estimator
    try:
        with blaming(member.name), warnings.catch_warnings(action="ignore"):
            memorised = _holds_the_rows(estimator, training, perfect) or (
                perfect and _is_a_fit_to_the_rows(estimator, training, predicted)
            )
    except MemberError:  # One that cannot be inspected or fitted again gets the benefit of the doubt.
        return
    if memorised:
        raise ValueError(
            f"Member {member.name!r} fits these rows impossibly well, so it was trained on them. Give `fit` "
            "rows that are new to a prefit member, or give the member unfitted."
        )


def _holds_the_rows(estimator: Any, training: Training, perfect: bool) -> bool:
    """Trees and nearest neighbours keep traces of their training rows."""
    *transformers, learner = _steps(estimator)
    tree = learner.estimators_[0] if isinstance(learner, FORESTS) else learner
    is_tree = hasattr(getattr(tree, "tree_", None), "n_node_samples")
    if not (is_tree or (perfect and hasattr(learner, "kneighbors"))):
        return False
    count, classify = len(training.y), training.classes is not None
    same_size = is_tree and tree.tree_.weighted_n_node_samples[0] == count
    if classify and not (perfect or same_size):
        return False
    rows = np.arange(count) if same_size else _spread(count)
    X, y = Fit(estimator, None).own_columns(_safe_indexing(training.rows.table, rows)), training.y[rows]
    for transformer in transformers:
        X = transformer.transform(X)
    if not is_tree:
        # Measurements, unlike categories, do not recur in new rows.
        nearest, second = learner.kneighbors(X, 2)[0].T
        gaps = second[nearest <= 1e-4 * second]
        return len(gaps) > 0.9 * len(y) and len(np.unique(gaps.astype(np.float32))) > len(y) / 2

    leaves = tree.apply(X)
    sizes = tree.tree_.n_node_samples[leaves]
    if same_size and (perfect or tree.get_n_leaves() > count / 10):
        bag = rows if tree is learner else learner.estimators_samples_[0]
        if _fills_every_leaf(adopt(learner, training.classes), tree, leaves, bag, training):
            return True
    if classify:
        # A leaf of one or two rows is a guess, which is often wrong on new ones. A forest outvotes it.
        return perfect and tree is learner and len(np.unique(leaves[sizes <= 2])) >= 1.5 * LEAST_SURPRISES
    # Even where inputs recur, at most 1/e of new rows meet an input that training had exactly once.
    recalled = np.unique(leaves[(sizes == 1) & np.isclose(tree.tree_.value[leaves, 0, 0], y, 1e-12, 0)])
    measured = len(np.unique(y)) > min(MANY_LEVELS, len(y) / 2)
    return measured and len(recalled) > len(y) * np.exp(-1) + 1.5 * np.sqrt(len(y))


def _fills_every_leaf(fit: Fit, tree: Any, leaves: NDArray, bag: NDArray, training: Training) -> bool:
    """Whether the rows in the tree's ``bag`` give each leaf exactly its count and its mean outcome."""
    drawn = leaves[np.unique(bag)]
    filled = np.bincount(drawn)[drawn]
    # A few leaves, or a balanced design, could match by chance.
    telling = len(np.unique(filled)) >= (2 if tree.get_n_leaves() >= LEAST_ROWS else 4)
    if not telling or (filled != tree.tree_.n_node_samples[drawn]).any():
        return False
    means = pd.DataFrame(_truth(training)[bag]).groupby(leaves[bag]).transform("mean")
    return np.allclose(means, fit.widen(tree.tree_.value[leaves[bag], 0], training.outputs))


def _steps(estimator: Any) -> list[Any]:
    """The transformers that rows pass through, and then the learner."""
    if isinstance(estimator, Pipeline):
        *earlier, last = (step for _, step in estimator.steps)
        return [*(step for step in earlier if hasattr(step, "transform")), *_steps(last)]
    return _steps(estimator.best_estimator_) if hasattr(estimator, "best_estimator_") else [estimator]


def _is_a_fit_to_the_rows(estimator: Any, training: Training, predicted: NDArray) -> bool:
    """Whether a clone predicts unseen rows far worse, and yet a clone fitted to all is the member over again.

    An honest member that learnt from more rows also beats the first, but differs from the second.
    """
    table, y, outputs, rng = training.rows.table, training.y, training.outputs, np.random.default_rng(0)
    classify = training.classes is not None
    if len(getattr(table, "shape", ())) != 2:
        return False

    def refit(rows: NDArray, seed: int) -> Fit:
        X = Fit(estimator, None).own_columns(_safe_indexing(table, rows))
        fitted = seeded(estimator, seed, classify=classify).fit(X, _safe_indexing(training.labels, rows))
        return adopt(fitted, training.classes).scaled_to(table, len(y))

    train, test = np.array_split(rng.permutation(_spread(len(y))), 2)
    half = refit(train, 0)
    unseen = np.abs(_errors(half.predict(_safe_indexing(table, test), outputs), y[test]))
    tolerated = 0 if classify else 3 * _rms(_errors(predicted, y)) + SUSPECT_ERROR * y.std()
    if np.count_nonzero(unseen > tolerated) < (LEAST_SURPRISES / 2 if classify else LEAST_SURPRISES):
        return False

    first, truth = refit(np.arange(len(y)), 1), _truth(training)
    ours, its = (
        _rms(values - truth) + 1e-6 * truth.std() for values in (predicted, first.predict(table, outputs))
    )
    if not 0.7 < ours / its < 1.4:
        return False
    between = _mixed_rows(table, rng)
    fits = [adopt(estimator, training.classes).scaled_to(table, len(y)), refit(np.arange(len(y)), 2), half]
    centre = first.predict(between, outputs)
    given, reseeded, halved = (_rms(fit.predict(between, outputs) - centre) for fit in fits)
    # Two refits differ by their seeds alone. A fit to other rows differs by about as much as a fit to half.
    return given < min(1.25 * reseeded + 0.2 * halved, 0.7 * halved)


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


def _truth(training: Training) -> NDArray:
    """What a perfect member would predict."""
    return training.y[:, None] if training.classes is None else np.eye(training.outputs)[training.y]


def _errors(predicted: NDArray, y: NDArray) -> NDArray:
    return predicted[:, 0] - y if predicted.shape[1] == 1 else 1.0 * (predicted.argmax(axis=1) != y)


def _rms(values: NDArray) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=np.float64))))
