"""An ensemble's members: checking them, and what each is fitted on and predicts."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn import config_context
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from bmc_ppl._tables import Encoding, choose_encoding, last_step
from bmc_ppl.models._combination import MAX_MEMBERS

from .forests import FORESTS, is_plain_forest, predict_forest

# With fewer trees, the third of them that left a row out is no stand-in for the forest.
TREES_FOR_OUT_OF_BAG = 50


@dataclass(frozen=True)
class Member:
    """With ``keeps_folds`` it predicts with the mean of its K-fold fits, and so needs no refit."""

    name: str
    estimator: Any
    encoding: Encoding = "scaled"
    prefit: bool = False
    keeps_folds: bool = True

    def holds_out_itself(self, weighted: bool) -> bool:
        """Whether one fit on all rows also gives a prediction for each row that did not use its target."""
        estimator = self.estimator
        if hasattr(estimator, "fit_held_out"):
            return True
        # A forest draws rows by weight, so it would never leave the heavy ones out.
        return (
            isinstance(estimator, FORESTS)
            and self.encoding != "table"
            and not weighted
            and estimator.class_weight is None
            and estimator.bootstrap
            and estimator.n_estimators >= TREES_FOR_OUT_OF_BAG
        )


@dataclass(frozen=True)
class Fit:
    """A fitted estimator. ``columns`` says which classes it knows, and is None for a regressor."""

    estimator: Any
    columns: NDArray[np.intp] | None

    def predict(self, X: Any, outputs: int) -> NDArray[np.float64]:
        """(rows, outputs): the probability of each class, or one predicted mean."""
        estimator = self.estimator
        if isinstance(X, pd.DataFrame) and hasattr(estimator, "feature_names_in_"):
            names = list(estimator.feature_names_in_)
            X = X[names] if set(names) <= set(X.columns) else X
        if is_plain_forest(estimator, X):
            values = predict_forest(estimator, X)
        else:
            values = estimator.predict(X) if self.columns is None else _probabilities(estimator, X)
        if not np.isfinite(values).all():
            raise ValueError("it predicted NaN or infinity")
        return self.widen(values, outputs)

    def widen(self, values: NDArray, outputs: int) -> NDArray[np.float64]:
        values = np.asarray(values, dtype=np.float64)
        if self.columns is None:
            return values.reshape(len(values), 1)
        wide = np.zeros((len(values), outputs), order="F")
        wide[:, self.columns] = values
        wide /= wide.sum(axis=1, keepdims=True)
        return wide


def read_members(members: Any, *, prefit: bool, classify: bool) -> list[Member]:
    """Check a user's list of (name, estimator) pairs."""
    if not is_named_list(members):
        raise ValueError(f"`members` must be a list of (name, estimator) pairs, not {members!r}.")
    if not 0 < len(members) <= MAX_MEMBERS:
        raise ValueError(f"`members` must hold 1 to {MAX_MEMBERS} estimators, not {len(members)}.")
    read: dict[str, Member] = {}
    for name, estimator in members:
        if name in read:
            raise ValueError(f"`members` has more than one named {name!r}.")
        if isinstance(estimator, type) or not hasattr(estimator, "predict"):
            raise ValueError(f"Member {name!r} must be an estimator with `predict`, not {estimator!r}.")
        with blaming(name):
            if (is_regressor if classify else is_classifier)(estimator):
                raise ValueError(f"it must be a {'classifier' if classify else 'regressor'}")
            if prefit or isinstance(last_step(estimator), FrozenEstimator):
                check_is_fitted(
                    estimator,
                    msg="it is not fitted. Cloning, as in a grid search, resets it: use FrozenEstimator.",
                )
                read[name] = Member(name, estimator, "table", prefit=True)
            else:
                read[name] = Member(name, estimator, choose_encoding(estimator), keeps_folds=False)
    return list(read.values())


def is_named_list(members: Any) -> bool:
    return isinstance(members, list | tuple) and all(
        isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str) for pair in members
    )


def classes_with_prefit(classes: NDArray, members: list[Member]) -> NDArray:
    """Fitted members may know classes that the rows for weighing them lack."""
    for member in members:
        if member.prefit:
            with blaming(member.name):
                known = np.asarray(member.estimator.classes_)
                ours, theirs = set(classes.tolist()), set(known.tolist())
                if not (ours <= theirs or theirs <= ours):
                    raise ValueError(f"it knows the classes {known.tolist()}, but y holds {classes.tolist()}")
                classes = np.sort(known) if ours < theirs else classes
    return classes


def adopt(estimator: Any, classes: NDArray | None) -> Fit:
    """Wrap an estimator that was fitted on the labels as the user gave them."""
    return Fit(estimator, None if classes is None else class_positions(estimator.classes_, classes))


def class_positions(labels: Any, classes: NDArray) -> NDArray[np.intp]:
    position = {label: place for place, label in enumerate(classes.tolist())}
    return np.array([position[label] for label in np.asarray(labels).tolist()], dtype=np.intp)


def fit_member(
    member: Member, X: Any, y: NDArray, weights: NDArray | None, classes: NDArray | None, seed: int
) -> Fit:
    """Fit a clone. With ``classes``, ``y`` holds positions among them."""
    estimator, y, columns = _prepare(member, y, classes, seed)
    # With routing on, a pipeline would refuse weights that its steps had not asked for.
    with config_context(enable_metadata_routing=False):
        return Fit(estimator.fit(X, y, **_weight_argument(estimator, weights)), columns)


def fit_holding_out(
    member: Member, X: Any, y: NDArray, weights: NDArray | None, classes: NDArray | None, seed: int
) -> tuple[Fit, NDArray]:
    """As `fit_member`, with the member's own held-out predictions for those rows (NaN where it has none)."""
    estimator, y, columns = _prepare(member, y, classes, seed)
    if hasattr(estimator, "fit_held_out"):
        held_out = estimator.fit_held_out(X, y, weights)
    elif isinstance(estimator, DummyClassifier):
        held_out = estimator.fit(X, y).predict_proba(X)
    else:
        estimator.set_params(oob_score=True).fit(X, y)
        held_out = estimator.oob_prediction_ if classes is None else estimator.oob_decision_function_
    fit = Fit(estimator, columns)
    return fit, fit.widen(held_out, 1 if classes is None else len(classes))


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Name the member in any error."""
    try:
        yield
    except Exception as error:
        raise ValueError(f"Member {name!r} failed with {type(error).__name__}: {error}") from error


def _prepare(
    member: Member, y: NDArray, classes: NDArray | None, seed: int
) -> tuple[Any, NDArray, NDArray | None]:
    """A seeded clone, the target in the form that it takes, and the classes that it will know."""
    estimator = clone(member.estimator)
    parameters = estimator.get_params()
    unseeded = [key for key, value in parameters.items() if key.endswith("random_state") and value is None]
    estimator.set_params(**dict.fromkeys(unseeded, seed))
    if classes is None:
        return estimator, y, None
    columns, codes = np.unique(y, return_inverse=True)
    if len(columns) == 1:
        return DummyClassifier(), codes, columns
    # XGBoost takes only 0, 1, ... with none absent, but class weights are keyed by the labels.
    keyed = any(key.endswith("class_weight") and isinstance(value, dict) for key, value in parameters.items())
    return estimator, np.array(classes.tolist())[y] if keyed else codes, columns


def _weight_argument(estimator: Any, weights: NDArray | None) -> dict[str, NDArray]:
    if weights is None:
        return {}
    if isinstance(estimator, Pipeline):
        name, step = estimator.steps[-1]
        return {f"{name}__{key}": value for key, value in _weight_argument(step, weights).items()}
    # A search, for one, takes any keyword and passes it on.
    if not any(has_fit_parameter(estimator, name) for name in ("sample_weight", "params", "fit_params")):
        raise ValueError("it takes no sample_weight, and only small whole weights can become repeated rows")
    return {"sample_weight": weights}


def _probabilities(estimator: Any, X: Any) -> NDArray:
    if hasattr(estimator, "predict_proba"):
        return np.asarray(estimator.predict_proba(X))
    pairwise = getattr(last_step(estimator), "decision_function_shape", None) == "ovo"
    if hasattr(estimator, "decision_function") and not pairwise:
        scores = estimator.decision_function(X)
        return softmax(scores if scores.ndim == 2 else np.column_stack([-scores, scores]), axis=1)
    return np.asarray(estimator.predict(X)).reshape(-1, 1) == np.asarray(estimator.classes_)
