"""Reading users' ``X`` and ``sample_weight``. `targets` reads ``y``.

In ``fit``::

    features = read_features(self, X, reset=True)   # sets schema_, n_features_in_, feature_names_in_
    target = read_target(y, features.shape[0])
    row_weights = read_weights(sample_weight, features.shape[0])

and ``read_features(self, X, reset=False)`` when predicting.
"""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from .cells import MANY_LEVELS
from .columns import Column, learn_column
from .frames import as_table, column_names, select_columns


@dataclass(frozen=True)
class Schema:
    """The columns seen in ``fit``. ``names`` is None if they had none."""

    names: tuple[Hashable, ...] | None
    columns: tuple[Column, ...]

    @property
    def categorical(self) -> NDArray[np.bool_]:
        """Which columns hold category codes: 0 to ``len(column.levels) - 1``, or NaN."""
        return np.array([column.kind == "category" for column in self.columns])

    @property
    def ids(self) -> NDArray[np.bool_]:
        """Which columns are ids. They are all gaps, unless `read_features` was told to ``keep_ids``."""
        return np.array([column.ids for column in self.columns])

    def without_ids(self, features: NDArray[np.float64]) -> NDArray[np.float64]:
        """`read_features`' matrix with gaps for the codes of ids. It is copied only if it holds any."""
        ids = self.ids
        return features if np.isnan(features[:, ids]).all() else np.where(ids, np.nan, features)

    @property
    def one_hot_width(self) -> int:
        """About how many columns `dense_encoder` makes."""
        return sum(min(max(len(column.levels), 1), MANY_LEVELS) for column in self.columns)

    def label(self, position: int) -> Hashable:
        """What to call a column in a message."""
        return int(position) if self.names is None else self.names[position]

    def select(self, X: Any) -> Any:
        """A data frame's columns in the order of ``fit``, without extra ones. Anything else, as it is."""
        return X if self.names is None else select_columns(X, self.names)


def read_features(
    estimator: Any, X: Any, *, reset: bool, accept_sparse: bool = False, keep_ids: bool = False
) -> Any:
    """``X`` as a (rows, columns) float64 array, with NaN for gaps and for categories unseen in ``fit``.

    A float64 array comes back as it is, so do not write to the result. With ``accept_sparse``, a sparse
    matrix comes back as CSR. ``reset`` learns ``estimator.schema_`` and scikit-learn's attributes.
    ``keep_ids`` is for a fit that `extend_schema` may continue.
    """
    if not reset:
        check_is_fitted(estimator, "schema_")
        X = estimator.schema_.select(X)
    names, table = column_names(X), as_table(estimator, X, accept_sparse)
    width = table.shape[1]
    is_frame = isinstance(table, pd.DataFrame)
    if reset:
        columns = (
            [learn_column(values, keep_ids) for _, values in table.items()]
            if is_frame
            else [Column()] * width
        )
        _remember(estimator, Schema(names, tuple(columns)))
    schema: Schema = estimator.schema_
    owner = type(estimator).__name__
    if width != len(schema.columns):
        raise ValueError(
            f"X has {width} features, but {owner} is expecting {len(schema.columns)} features as input."
        )
    if names is None and hasattr(estimator, "feature_names_in_"):
        message = f"X does not have valid feature names, but {owner} was fitted with feature names"
        warnings.warn(message, stacklevel=3)

    if is_frame or any(column.kind != "number" for column in schema.columns):
        frame = pd.DataFrame(table.toarray() if sparse.issparse(table) else table)
        table = np.empty(frame.shape)
        for position, (column, (_, values)) in enumerate(zip(schema.columns, frame.items(), strict=True)):
            table[:, position] = column.read(values)
    if np.isinf(table.data if sparse.issparse(table) else table).any():
        rows, places = (abs(table) == np.inf).nonzero()
        raise ValueError(
            f"Column {schema.label(places[0])!r} of X holds an infinite value, first in row {rows[0]}. "
            "Replace inf with a number, or with NaN for a gap."
        )
    return table


def read_weights(sample_weight: Any, rows: int) -> NDArray[np.float64] | None:
    """How many times each row counts, or None if no weights were given. Do not write to the result."""
    if sample_weight is None:
        return None
    try:
        weights = np.asarray(sample_weight, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold numbers: {error}") from error
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has the shape {weights.shape}, but X has {rows} rows.")
    refuse_rows(~np.isfinite(weights) | (weights < 0), "sample_weight is negative, infinite or missing")
    if not weights.any():
        raise ValueError("sample_weight is zero in every row.")
    return weights


def weight_unit(weights: NDArray[np.float64] | None) -> float:
    """The weight that counts as one row: 1 if all are whole numbers, and otherwise the mean positive one."""
    return 1.0 if weights is None or (weights % 1 == 0).all() else float(weights[weights > 0].mean())


def check_row_order(X: Any, **per_row: Any) -> None:
    """Rows are matched by position, so refuse a pandas object with the labels of ``X`` in another order."""
    for name, values in per_row.items():
        if not (isinstance(X, pd.DataFrame | pd.Series) and isinstance(values, pd.DataFrame | pd.Series)):
            continue
        ours, theirs = X.index, values.index
        if len(ours) == len(theirs) and not ours.equals(theirs) and set(ours) == set(theirs):
            raise ValueError(
                f"{name} has the index of X in another order. Pass `{name}.loc[X.index]` to match rows by "
                f"label, or `{name}.to_numpy()` to match them by position."
            )


def row_labels(X: Any, rows: int) -> pd.Index:
    """The index of a pandas table, or positions."""
    return X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(rows)


def _remember(estimator: Any, schema: Schema) -> None:
    estimator.schema_, estimator.n_features_in_ = schema, len(schema.columns)
    vars(estimator).pop("feature_names_in_", None)
    if schema.names is not None and all(isinstance(name, str) for name in schema.names):
        estimator.feature_names_in_ = np.array(schema.names, dtype=object)


def refuse_rows(faulty: NDArray[np.bool_], fault: str) -> None:
    if faulty.any():
        raise ValueError(f"{fault} in {faulty.sum()} of {len(faulty)} rows, first in row {faulty.argmax()}.")
