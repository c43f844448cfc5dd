"""Users' containers: their columns' names, and their values in NumPy or pandas."""

from collections.abc import Hashable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array


def select_columns(X: Any, wanted: tuple[Hashable, ...]) -> Any:
    """A data frame's ``wanted`` columns, in that order. Anything else, as it is."""
    names = column_names(X)
    if names is None or names == wanted:
        return X
    # A trip through a file turns the name 2019 into "2019".
    given: dict[Hashable, Hashable] = {str(name): name for name in names} | {name: name for name in names}
    found = {
        name: given.get(name, given.get(str(name))) for name in wanted if given.keys() & {name, str(name)}
    }
    if missing := [name for name in wanted if name not in found]:
        unnamed = any(side == tuple(range(len(side))) for side in (names, wanted))
        if unnamed and not found and not any(isinstance(name, str) for name in wanted):
            return X
        raise ValueError(f"X lacks columns that it had in `fit`: {', '.join(map(repr, missing))}.")
    if not isinstance(X, pd.DataFrame):
        return nw.from_native(X).select(list(found.values())).to_native()
    chosen = X[list(found.values())]
    return chosen if tuple(found.values()) == wanted else chosen.set_axis(list(wanted), axis=1)


def column_names(X: Any) -> tuple[Hashable, ...] | None:
    if isinstance(X, pd.DataFrame):
        if X.columns.has_duplicates:
            raise ValueError(f"X has more than one column named {X.columns[X.columns.duplicated()][0]!r}.")
        return tuple(X.columns.tolist())
    return tuple(nw.from_native(X).columns) if nw.dependencies.is_into_dataframe(X) else None


def as_table(estimator: Any, X: Any, accept_sparse: bool) -> Any:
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
    if column.dtype in (nw.Int128, nw.UInt128):
        column = column.cast(nw.Float64)
    if zone := getattr(column.dtype, "time_zone", None):
        return pd.Series(column.to_numpy()).dt.tz_localize("UTC").dt.tz_convert(zone)
    return pd.Series(column.to_list() if column.dtype.is_nested() else column.to_numpy())
