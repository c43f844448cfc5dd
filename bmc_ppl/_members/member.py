"""An ensemble's members: checking them, and what each one's fit predicts."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import softmax
from sklearn.base import is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from bmc_ppl._tables import Encoding, last_step
from bmc_ppl.models._combination import MAX_MEMBERS

from .blocks import in_blocks
from .errors import blaming
from .forests import is_plain_forest, predict_forest

# Decision scores of a typical size outside this range are scaled into it, judging by this many rows.
SCORE_SIZES, ROWS_FOR_SIZE = (0.05, 3.0), 200


@dataclass(frozen=True)
class Member:
    """With ``keeps_folds`` it is built in, and predicts with the mean of its K-fold fits, so needs no refit.

    With ``recoded`` it is given classes as 0, 1, ..., or a regressor's outcome as floats.
    """

    name: str
    estimator: Any
    encoding: Encoding = "scaled"
    prefit: bool = False
    keeps_folds: bool = True
    recoded: bool = True
    fit_parameters: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_users(self) -> bool:
        """Whether it is the user's own, and for us to fit."""
        return not (self.keeps_folds or self.prefit)


@dataclass(frozen=True)
class Fit:
    """A fitted estimator. ``columns`` says which classes it knows, and is None for a regressor."""

    estimator: Any
    columns: NDArray[np.intp] | None
    score_unit: float = 1.0

    def scaled_to(self, X: Any, rows: int) -> Self:
        """A softmax of large decision scores is 0 or 1 in every row, which loses their order."""
        if self.columns is None or not _gives_scores(self.estimator):
            return self
        sample = _safe_indexing(X, np.arange(0, rows, 1 + rows // ROWS_FOR_SIZE))
        size = float(np.sqrt(self._scores(self.own_columns(sample)).var(axis=1).mean()))
        return replace(self, score_unit=size / float(np.clip(size, *SCORE_SIZES)) or 1.0)

    def predict(self, X: Any, outputs: int) -> NDArray[np.float64]:
        """(rows, outputs): the probability of each class, or one predicted mean."""
        estimator, X = self.estimator, self.own_columns(X)
        if is_plain_forest(estimator, X):
            values = predict_forest(estimator, X)
        elif type(estimator).__module__.startswith(__package__):
            values = in_blocks(estimator.predict if self.columns is None else estimator.predict_proba, X)
        elif self.columns is None:
            values = estimator.predict(X)
        elif hasattr(estimator, "predict_proba"):
            values = estimator.predict_proba(X)
        elif _gives_scores(estimator):
            values = softmax(self._scores(X) / self.score_unit, axis=1)
        else:
            values = np.asarray(estimator.predict(X)).reshape(-1, 1) == np.asarray(estimator.classes_)
        values = np.asarray(values, dtype=np.float64)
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

    def own_columns(self, X: Any) -> Any:
        if isinstance(X, pd.DataFrame) and hasattr(self.estimator, "feature_names_in_"):
            names, given = list(self.estimator.feature_names_in_), X.columns.tolist()
            return X[names] if names != given and set(names) <= set(given) else X
        return X

    def _scores(self, X: Any) -> NDArray[np.float64]:
        scores = np.asarray(self.estimator.decision_function(X), dtype=np.float64)
        return scores if scores.ndim == 2 else np.column_stack([-scores, scores])


def read_members(members: Any, *, prefit: bool, classify: bool) -> list[Member]:
    """Check a user's list of (name, estimator) pairs."""
    if not is_named_list(members):
        raise ValueError(f"`members` must be a list of (name, estimator) pairs, not {members!r}.")
    members = [(name, estimator) for name, estimator in members if not is_dropped(estimator)]
    if not 0 < len(members) <= MAX_MEMBERS:
        raise ValueError(f"`members` must hold 1 to {MAX_MEMBERS} estimators, not {len(members)}.")
    read: dict[str, Member] = {}
    for name, estimator in members:
        if name in read:
            raise ValueError(f"`members` has more than one named {name!r}.")
        # Some have it only once they are fitted, as scikit-learn's stacking does.
        if isinstance(estimator, type) or not (
            hasattr(estimator, "predict") or "predict" in dir(type(estimator))
        ):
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
                read[name] = Member(name, estimator, "table", keeps_folds=False, recoded=False)
    return list(read.values())


def is_dropped(estimator: Any) -> bool:
    return isinstance(estimator, str) and estimator == "drop"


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


def private(X: Any) -> Any:
    """A table that a member may change in place. A shallow copy of a pandas frame is enough."""
    if isinstance(X, np.ndarray):
        return X.copy(order="K")
    if isinstance(X, pd.DataFrame | pd.Series):
        return X.copy(deep=False)
    return X.copy() if isinstance(X, list) or sparse.issparse(X) else X


def _gives_scores(estimator: Any) -> bool:
    """Whether its best guide to each class's probability is ``decision_function``."""
    if hasattr(estimator, "predict_proba") or not hasattr(estimator, "decision_function"):
        return False
    inner = estimator
    while (wrapped := last_step(getattr(inner, "best_estimator_", inner))) is not inner:
        inner = wrapped
    return getattr(inner, "decision_function_shape", None) != "ovo"
