"""One fit of one member, as a job that joblib can send elsewhere."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.dummy import DummyClassifier

from bmc_ppl.inference._core import one_blas_thread

from .errors import MemberError, blaming, interruptible
from .flat_forest import FlatForest
from .forests import FORESTS
from .member import Fit, Member, class_positions
from .metadata import fit_with
from .parts import seeded


@dataclass(frozen=True)
class Sample:
    """The rows of one fit. With ``classes``, ``y`` holds positions among them, and ``labels`` the user's."""

    X: Any
    y: NDArray
    classes: NDArray | None
    labels: Any = None
    weights: NDArray | None = None
    groups: Any = None


type Outcome = tuple[Fit | None, NDArray | None]


def run(member: Member, sample: Sample, test: Any, keep: bool, seed: int) -> Outcome | MemberError:
    """The fit, if it is to be kept, and its predictions for ``test``: rows, None, or its "own" rows.

    An error that another form of the data might mend is returned, so that other jobs go on.
    """
    outputs = 1 if sample.classes is None else len(sample.classes)
    try:
        # BLAS rounds differently on more threads, and a worker process gets fewer than the main one.
        with blaming(member.name), interruptible(), one_blas_thread():
            fit, held_out = _fit(member, sample, seed, holds_out=isinstance(test, str))
            if held_out is not None:
                return fit if keep else None, fit.widen(held_out, outputs)
            return fit if keep else None, None if test is None else fit.predict(test, outputs)
    except MemberError as error:
        if not error.is_refusal:
            raise
        return error


def _fit(member: Member, sample: Sample, seed: int, *, holds_out: bool) -> tuple[Fit, NDArray | None]:
    """With ``holds_out``, also the member's own held-out predictions (NaN where it has none)."""
    X, y, classes = sample.X, sample.y, sample.classes
    columns, codes = (None, y) if classes is None else np.unique(y, return_inverse=True)
    if columns is not None and len(columns) == 1:
        dummy = DummyClassifier().fit(X, codes)
        return Fit(dummy, columns), np.ones((len(y), 1)) if holds_out else None
    estimator, held_out = seeded(member.estimator, seed, classify=classes is not None), None
    # XGBoost, for one, takes only 0, 1, ... with none absent.
    target = codes if member.recoded else sample.labels
    if holds_out and hasattr(estimator, "fit_held_out"):
        held_out = estimator.fit_held_out(X, target, sample.weights)
    elif holds_out:
        estimator.set_params(oob_score=estimator.oob_score or True).fit(X, target)
        held_out = estimator.oob_prediction_ if classes is None else estimator.oob_decision_function_
    else:
        # A built-in member does not depend on the user's setting.
        with config_context(enable_metadata_routing=None if member.is_users else False):
            fit_with(estimator, X, target, sample.weights, sample.groups, dict(member.fit_parameters))
    if classes is not None and not member.recoded and hasattr(estimator, "classes_"):
        columns = class_positions(estimator.classes_, classes)
    if not member.is_users and type(estimator) in FORESTS:
        estimator = FlatForest().fit(estimator).compacted(estimator)
    return Fit(estimator, columns).scaled_to(X, len(y)), held_out
