"""The forms of the data that a user's member is offered: its own first, then ever more encoded ones."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import get_tags

from bmc_ppl._tables import Encoder, Encoding, choose_encoding

from .errors import MemberError
from .member import Member
from .metadata import VALIDATION_DATA
from .parts import parts, settings
from .splits import Split
from .training import Training

# Parameters that refer to columns by name or by position, of scikit-learn, XGBoost and LightGBM.
ABOUT_COLUMNS = {
    *("monotonic_cst", "monotone_constraints", "interaction_cst", "interaction_constraints"),
    *("feature_weights", "feature_types", "feature_contri", "categorical_feature"),
}
# Scores that are about the class labelled 1.
ABOUT_CLASS_ONE = {"recall", "precision", "f1", "jaccard", "average_precision"}


def offers(member: Member, training: Training, splits: list[Split] | None) -> list[Member]:
    """The member in each form to try. None is offered that would change what its settings mean."""
    if not member.is_users:
        return [member]
    # Rows to validate on are in the user's form, so the training rows must be too.
    fixed = any(key.endswith(VALIDATION_DATA) for key in member.fit_parameters)
    encodings = _encodings(member, training)[: 1 if fixed else None]
    if training.rows.has_arrow_text and _hands_lightgbm_the_table(member.estimator):
        # It would not raise an error, but end the process.
        encodings.remove("table")
        if not encodings:
            raise MemberError(f"Member {member.name!r} takes Polars or Arrow tables of numbers only.")
    recodings = [False, True] if not fixed and _may_recode(member, training, splits) else [False]
    return [replace(member, encoding=form, recoded=recoded) for form in encodings for recoded in recodings]


def describe(member: Member) -> str:
    table = {"frame": "text as categories", "gaps": "X as numbers", "filled": "X as numbers with no gaps"}
    changes = [table.get(member.encoding), "y recoded" if member.recoded else None]
    return " and ".join(filter(None, changes))


def spare_encoding(member: Member, training: Training) -> Encoding | None:
    """How a member that took the user's table can be helped with new rows that it cannot take."""
    columns = training.schema.columns
    restorable = all(column.kind in ("number", "empty") or column.levels for column in columns)
    if not (member.is_users and member.encoding == "table" and columns and restorable):
        return None
    fallback = choose_encoding(member.estimator)
    return None if fallback == "table" or sparse.issparse(training.rows.table) else fallback


def spare_encoder(encoding: Encoding, training: Training) -> Encoder:
    """Restores new rows to the training table's form. Under "filled", a column that had no gaps gets none."""
    if encoding != "filled":
        return training.frame_encoder
    medians = np.median(training.rows.features, axis=0)
    return replace(training.frame_encoder, fill=np.where(training.schema.categorical, np.nan, medians))


def _encodings(member: Member, training: Training) -> list[Encoding]:
    estimator, table, schema = member.estimator, training.rows.table, training.schema
    if get_tags(estimator).input_tags.pairwise:
        if getattr(table, "shape", None) != (len(training.y),) * 2:
            raise ValueError(f"Member {member.name!r} takes a kernel or distances, so X must be square.")
        return ["pairwise"]
    plain = (sparse.issparse(table) or isinstance(table, np.ndarray)) and table.dtype == np.float64
    if not schema.columns or (plain and (sparse.issparse(table) or not np.isnan(table).any())):
        return ["table"]
    given = [*settings(estimator), *settings(member.fit_parameters)]
    refers = any(name in ABOUT_COLUMNS and value is not None for name, value in given)
    encodings: list[Encoding] = ["table"]
    if (refers or _takes_categories(estimator)) and not sparse.issparse(table):
        encodings.append("frame")
    # One-hot encoding moves the columns.
    if (fallback := choose_encoding(estimator)) != "table" and not (refers and schema.categorical.any()):
        encodings.append(fallback)
    return encodings


def _takes_categories(estimator: Any) -> bool:
    """Others would read categories that are spelt with digits as numbers."""
    return any(
        getattr(part, "categorical_features", None) is not None
        or getattr(part, "enable_categorical", False)
        or _is_lightgbm(part)
        for part in parts(estimator)
    )


def _hands_lightgbm_the_table(estimator: Any) -> bool:
    return any(map(_is_lightgbm, parts(estimator))) and not any(
        hasattr(part, "transform") and not hasattr(part, "predict") for part in parts(estimator)
    )


def _is_lightgbm(part: Any) -> bool:
    return any(kind.__module__.startswith("lightgbm.") for kind in type(part).__mro__)


def _may_recode(member: Member, training: Training, splits: list[Split] | None) -> bool:
    """Whether recoding would change ``y`` in some fit, and the member's settings name no label."""
    labels, y = training.label_array, training.y
    if training.classes is None:
        return labels.dtype != y.dtype
    if any(_names_a_label(name, value) for name, value in settings(member.estimator)):
        return False
    if labels.dtype.kind not in "iu" or not np.array_equal(labels, y):
        return True
    return not all(np.bincount(part).all() for part in [y, *(y[train] for train, _ in splits or [])])


def _names_a_label(name: str, value: Any) -> bool:
    if name == "scoring":
        return value in ABOUT_CLASS_ONE if isinstance(value, str) else "label" in repr(value)
    return (
        isinstance(value, dict)
        if name == "class_weight"
        else name in ("pos_label", "constant") and value is not None
    )
