"""The one place that reads users' ``X``, ``y`` and ``sample_weight``.

In ``fit``::

    features = read_features(self, X, reset=True)   # sets schema_, n_features_in_, feature_names_in_
    target = read_target(y, features.shape[0])
    row_weights = read_weights(sample_weight, features.shape[0])

and ``read_features(self, X, reset=False)`` when predicting.
"""

import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from .columns import MANY_LEVELS, Column, extend_column, learn_column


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
        names = _names(X)
        if self.names is None or names is None or names == self.names:
            return X
        if missing := sorted(set(self.names) - set(names), key=str):
            if not any(isinstance(name, str) for name in self.names):
                return X
            raise ValueError(f"X lacks columns that it had in `fit`: {', '.join(map(repr, missing))}.")
        if isinstance(X, pd.DataFrame):
            return X[list(self.names)]
        return nw.from_native(X).select(list(self.names)).to_native()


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
    names, table = _names(X), _as_table(estimator, X, accept_sparse)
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


def extend_schema(
    estimator: Any, X: Any, *, keeps_rows: bool = True
) -> Callable[[NDArray[np.float64]], NDArray[np.float64]] | None:
    """Before ``partial_fit`` reads a batch, make ``estimator.schema_`` what one fit on all rows would learn.

    New levels get the next codes. A column may also change its use: an empty one fills, ids turn out to
    repeat, or a few levels turn out to be ids or numbers. Then the result is a function that turns the
    earlier rows' matrix into what it would be now, and the estimator should learn anew from all rows.
    Otherwise it is None. An estimator that no longer ``keeps_rows`` always gets None, and only new levels.

    The first batch is read with ``keep_ids=True``. Up to 10,000 ids then have codes like any level, so the
    kept rows remember them, and ``schema_.without_ids`` hides them from whatever chooses the inputs::

        recode = extend_schema(self, X, keeps_rows=kept is not None)
        more = read_features(self, X, reset=False)
        if recode is not None:
            kept = np.r_[recode(kept), more]
            learn(self.schema_.without_ids(kept))
    """
    earlier: Schema = estimator.schema_
    if not any(column.levels or column.kind == "empty" for column in earlier.columns):
        return None
    frame = pd.DataFrame(_as_table(estimator, earlier.select(X), accept_sparse=False))
    if frame.shape[1] != len(earlier.columns):
        return None  # `read_features` says so.
    batch = zip(earlier.columns, frame.items(), strict=True)
    columns = tuple(extend_column(column, values, keeps_rows) for column, (_, values) in batch)
    estimator.schema_ = replace(earlier, columns=columns)
    changed = [
        (place, old, new)
        for place, (old, new) in enumerate(zip(earlier.columns, columns, strict=True))
        if (old.kind, old.ids) != (new.kind, new.ids)
    ]

    def recode(features: NDArray[np.float64]) -> NDArray[np.float64]:
        features = features.copy()
        for place, old, new in changed:
            by_code = new.read(pd.Series([*old.levels, None], dtype=object))
            features[:, place] = by_code[np.nan_to_num(features[:, place], nan=-1).astype(np.intp)]
        return features

    return recode if changed and keeps_rows else None


def read_target(y: Any, rows: int) -> NDArray[np.float64]:
    """A regressor's target, as (rows,) finite floats."""
    values = _read_y(y, rows)
    try:
        target = values.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold numbers: {error}") from error
    _refuse_rows(~np.isfinite(target), "y is infinite or NaN")
    return target


def read_labels(y: Any, rows: int) -> tuple[NDArray, NDArray[np.intp]]:
    """A classifier's target: the sorted classes as they were given, and each row's index among them."""
    values = _read_y(y, rows)
    if values.dtype.kind == "f":
        _refuse_rows(np.isinf(values), "y is infinite")
    codes, classes = pd.factorize(values)
    if values.dtype.kind == "f" and (classes % 1 != 0).any() and len(classes) > min(MANY_LEVELS, rows / 2):
        raise ValueError("Unknown label type: y looks continuous. Use a regressor, or give labels as text.")
    try:
        order = np.argsort(classes)
    except TypeError:
        order = np.argsort([str(label) for label in classes])
    return classes[order].astype(values.dtype), np.argsort(order)[codes]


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
    _refuse_rows(~np.isfinite(weights) | (weights < 0), "sample_weight is negative, infinite or missing")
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


def _names(X: Any) -> tuple[Hashable, ...] | None:
    if isinstance(X, pd.DataFrame):
        if X.columns.has_duplicates:
            raise ValueError(f"X has more than one column named {X.columns[X.columns.duplicated()][0]!r}.")
        return tuple(X.columns.tolist())
    return tuple(nw.from_native(X).columns) if nw.dependencies.is_into_dataframe(X) else None


def _as_table(estimator: Any, X: Any, accept_sparse: bool) -> Any:
    """A float array or CSR matrix if ``X`` is one of numbers, and otherwise a pandas frame."""
    if nw.dependencies.is_into_dataframe(X):
        if 0 in X.shape:
            raise ValueError(f"X is empty: its shape is {X.shape}.")
        if isinstance(X, pd.DataFrame):
            return X
        return pd.DataFrame({column.name: _as_pandas(column) for column in nw.from_native(X).iter_columns()})
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US":
        X = np.array(X, dtype=object)  # NumPy would turn the numbers and gaps beside text into text.
    elif np.ma.isMaskedArray(X):
        X = np.where(np.ma.getmaskarray(X), np.nan, X.data.astype(object))
    array = check_array(
        X,
        accept_sparse="csr" if accept_sparse else False,
        accept_large_sparse=False,
        dtype=None,
        ensure_all_finite=False,
        estimator=estimator,
        input_name="X",
    )
    return array.astype(np.float64, copy=False) if array.dtype.kind in "biuf" else pd.DataFrame(array)


def _as_pandas(column: nw.Series) -> pd.Series:
    """Convert without PyArrow, which Polars users need not have."""
    if column.dtype == nw.Enum:
        levels = pd.CategoricalDtype(column.dtype.categories, ordered=True)  # type: ignore[attr-defined]
        return pd.Series(column.to_list(), dtype=levels)
    if column.dtype == nw.Categorical:
        return pd.Series(column.to_list(), dtype="category")
    return pd.Series(column.to_list() if column.dtype.is_nested() else column.to_numpy())


def _remember(estimator: Any, schema: Schema) -> None:
    estimator.schema_, estimator.n_features_in_ = schema, len(schema.columns)
    vars(estimator).pop("feature_names_in_", None)
    if schema.names is not None and all(isinstance(name, str) for name in schema.names):
        estimator.feature_names_in_ = np.array(schema.names, dtype=object)


def _read_y(y: Any, rows: int) -> NDArray:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    values = np.asarray(y)
    if isinstance(y, list | tuple) and values.dtype.kind == "U":
        given = np.array(y, dtype=object)
        values = values if (given == values).all() else given
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported, in y.")
    if values.ndim != 1:
        values = column_or_1d(values, warn=True)
    if len(values) != rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {rows} and {len(values)}.")
    _refuse_rows(pd.isna(values), "y is missing (NaN)")
    return values


def _refuse_rows(faulty: NDArray[np.bool_], fault: str) -> None:
    if faulty.any():
        raise ValueError(f"{fault} in {faulty.sum()} of {len(faulty)} rows, first in row {faulty.argmax()}.")
