"""The form in which each member sees the table."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from joblib import parallel_config
from numpy.typing import NDArray
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.utils import _safe_indexing, get_tags

from .columns import MANY_LEVELS
from .table import Schema

# "table": as the user gave it. "pairwise": that, for a kernel or distances, against the training rows.
# "codes": `read_features`' matrix. "frame": that with the columns' names, and categories for the codes.
# The others have one-hot categories, and numbers that keep their "gaps", are "filled", or are filled and
# "scaled". The last is for built-in members, with the parts of dates. So is "keyed", which does not bend
# large values, and ends with the codes of the `keyed_columns`.
type Encoding = Literal["table", "pairwise", "codes", "frame", "gaps", "filled", "scaled", "keyed"]

MAX_DENSE_VALUES = 500_000_000  # 4 GB
# Standardised values approach this bound smoothly, so that one outlier cannot dominate a distance.
OUTLIER_BOUND = 4.0
# Up to this many levels, one-hot columns are all that a learner needs.
FEW_LEVELS = 4
DAYS_PER_YEAR = 365.2425


@dataclass(frozen=True)
class TableForms:
    """The same rows as the user's ``table``, and as `read_features`' matrix, read when needed."""

    table: Any
    read: Callable[[], Any]

    @classmethod
    def of(cls, X: Any, schema: Schema, read: Callable[[], Any]) -> Self:
        """A ``schema`` with no columns means that ``X`` is no table, and only the members can read it."""
        if nw.dependencies.is_into_dataframe(X):
            X = schema.select(X)
        elif sparse.issparse(X):
            X = X if X.format in ("csr", "csc") else X.tocsr()
        elif np.ma.isMaskedArray(X):
            X = np.where(
                np.ma.getmaskarray(X), np.nan, X.data if X.dtype.kind in "biuf" else X.astype(object)
            )
        elif schema.columns and not isinstance(X, np.ndarray):
            array = np.asarray(X)
            X = np.array(X, dtype=object) if array.dtype.kind in "US" else array
        return cls(X, read)

    @cached_property
    def features(self) -> Any:
        return self.read()

    @property
    def container(self) -> str:
        """The library that holds the table, and whether Arrow's types in it are more than numbers."""
        return type(self.table).__module__.partition(".")[0] + " with text" * self.has_arrow_text

    @property
    def has_arrow_text(self) -> bool:
        """Whether it is a frame, not of pandas, with text, categories or dates."""
        if isinstance(self.table, pd.DataFrame) or not nw.dependencies.is_into_dataframe(self.table):
            return False
        dtypes = nw.from_native(self.table).schema.dtypes()
        return not all(dtype.is_integer() or dtype.is_float() or dtype == nw.Boolean for dtype in dtypes)

    def __len__(self) -> int:
        return self.table.shape[0] if hasattr(self.table, "shape") else len(self.table)

    def take(self, encoding: Encoding, rows: Any) -> Any:
        if encoding not in ("table", "pairwise"):
            return self.features[rows]
        whole = isinstance(rows, slice) and rows == slice(0, len(self))
        return self.table if whole else _safe_indexing(self.table, rows)


@dataclass(frozen=True)
class Encoder:
    """An encoding, fitted on training rows. It maps what `TableForms.take` gives to what members take.

    For a "frame", ``categories`` has, by column, the user's categories and each code's place among them, and
    ``fill`` has what to put in each column's gaps. For "pairwise", ``against`` has the training rows.
    ``dates`` and ``keys`` are the places of the columns whose parts, and whose codes, are added.
    """

    encoding: Encoding
    transformer: ColumnTransformer | None = None
    names: tuple[Hashable, ...] | None = None
    categories: dict[int, tuple[pd.Index, NDArray[np.intp]]] | None = None
    fill: NDArray[np.float64] | None = None
    against: NDArray[np.intp] | None = None
    dates: tuple[int, ...] = ()
    keys: tuple[int, ...] = ()

    @classmethod
    def as_frame(cls, rows: TableForms, schema: Schema) -> Self:
        """Every column keeps its name and its place."""
        categories = {}
        for place, column in enumerate(schema.columns):
            if column.levels:
                codes = rows.features[:, place]
                seen = np.flatnonzero(codes >= 0)
                levels, first = np.unique(codes[seen].astype(np.intp), return_index=True)
                values = _safe_indexing(_safe_indexing(rows.table, seen[first]), place, axis=1)
                given = pd.Categorical(values if isinstance(values, pd.Series) else np.asarray(values))
                places = np.full(len(column.levels) + 1, -1)
                places[levels] = given.codes
                categories[place] = (given.categories, places)
        return cls("frame", names=schema.names, categories=categories)

    @classmethod
    def fit(cls, encoding: Encoding, X: Any, schema: Schema) -> Self:
        built_in = encoding in ("scaled", "keyed")
        if encoding in ("table", "codes") or (sparse.issparse(X) and not built_in):
            return cls(encoding)
        if encoding == "gaps" and not schema.categorical.any():
            return cls(encoding)
        grows = sparse.issparse(X) or schema.categorical.any()
        if grows and X.shape[0] * schema.one_hot_width > MAX_DENSE_VALUES:
            raise ValueError(
                f"Dense and one-hot, X would be {X.shape[0]:,} x {schema.one_hot_width:,}, over the limit of "
                f"{MAX_DENSE_VALUES:,} values. Give `members` that take sparse input or encode X themselves."
            )
        dates = tuple(
            place for place, column in enumerate(schema.columns) if built_in and column.kind == "date"
        )
        keys = keyed_columns(schema) if encoding == "keyed" else ()
        X = _with_date_parts(_dense(X), dates)
        transformer = dense_encoder(np.pad(schema.categorical, (0, X.shape[1] - len(schema.columns))))
        if encoding == "gaps":
            transformer.set_params(numbers="passthrough")
        elif encoding == "filled":
            transformer.set_params(numbers__standardscaler=None)
        with _in_this_thread():
            return cls(encoding, transformer.fit(X), dates=dates, keys=keys)

    def __call__(self, X: Any) -> Any:
        if self.against is not None:
            return _safe_indexing(X, self.against, axis=1)
        if self.categories is not None:
            X = X if self.fill is None else np.where(np.isnan(_dense(X)), self.fill, _dense(X))
            if self.names is None and not self.categories:
                return X
            frame = pd.DataFrame(_dense(X), columns=self.names and pd.Index(self.names))
            for place, (categories, places) in self.categories.items():
                codes = places[np.nan_to_num(X[:, place], nan=-1).astype(np.intp)]
                frame.isetitem(place, pd.Categorical.from_codes(codes, categories))
            return frame
        if self.transformer is None:
            return X
        X = _with_date_parts(_dense(X), self.dates)
        encoded = encode_dense(self.transformer, X)
        if self.keys:
            return np.hstack([encoded, np.nan_to_num(X[:, self.keys], nan=-1)])
        return encoded / np.hypot(1, encoded / OUTLIER_BOUND) if self.encoding == "scaled" else encoded


def keyed_columns(schema: Schema) -> tuple[int, ...]:
    """The places of the categories whose codes end the "keyed" encoding."""
    return tuple(place for place, column in enumerate(schema.columns) if len(column.levels) > FEW_LEVELS)


def _with_date_parts(X: NDArray, dates: tuple[int, ...]) -> NDArray:
    """Add each date's weekday, time of day and place in the year. The last is also given on a circle."""
    if not dates:
        return X
    days = X[:, dates]
    season = np.floor(days % DAYS_PER_YEAR)
    angle = 2 * np.pi * season / DAYS_PER_YEAR
    weekday = (np.floor(days) + 3) % 7  # 1970 began on a Thursday.
    return np.hstack([X, weekday, weekday // 5, (days % 1).round(6), season, np.sin(angle), np.cos(angle)])


def dense_encoder(categorical: NDArray[np.bool_]) -> ColumnTransformer:
    """An unfitted transformer from `read_features`' matrix to one with no gaps and no codes.

    Numbers come first, standardised, with the median in their gaps and a flag for each column that had
    some. Then come categories, one-hot: a gap is a level, and the rarest of many levels share one.
    """
    numbers = make_pipeline(
        SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True), StandardScaler()
    )
    levels = OneHotEncoder(handle_unknown="ignore", max_categories=MANY_LEVELS, sparse_output=False)
    parts = [("numbers", numbers, ~categorical), ("categories", levels, categorical)]
    return ColumnTransformer(parts).set_output(transform="default")


def encode_dense(encoder: ColumnTransformer, X: NDArray) -> NDArray[np.float64]:
    """A fitted `dense_encoder`'s ``transform``, without the steps that would change nothing.

    On a few rows, its own takes longer than most members' predictions.
    """
    parts = []
    for _, part, columns in encoder.transformers_:
        if np.any(columns):
            values = X.compress(columns, axis=1)
            for _, step in part.steps if isinstance(part, Pipeline) else [(None, part)]:
                idle = isinstance(step, SimpleImputer) and not len(step.indicator_.features_)
                if step is not None and not (idle and not np.isnan(values).any()):
                    values = step.transform(values)
            parts.append(values)
    return np.ascontiguousarray(np.hstack(parts))


def choose_encoding(estimator: Any) -> Encoding:
    """The encoding for a member that cannot take the table: "table" if any other would mislead it."""
    parameters = estimator.get_params()
    parts = [estimator, *(value for value in parameters.values() if _is_estimator(value))]
    names_categories = any(
        key.endswith(("categorical_features", "cat_features"))
        and value is not None
        and not isinstance(value, str)
        for key, value in parameters.items()
    )
    if names_categories or any(map(_reads_tables, parts)):
        return "table"
    steps = [part for part in parts if not isinstance(part, Pipeline)]
    imputes = any(type(step).__module__.startswith("sklearn.impute") for step in steps)
    return "gaps" if imputes or all(get_tags(step).input_tags.allow_nan for step in steps) else "filled"


def last_step(estimator: Any) -> Any:
    return last_step(estimator.steps[-1][1]) if isinstance(estimator, Pipeline) else estimator


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "__sklearn_tags__") and not isinstance(value, type)


def _reads_tables(part: Any) -> bool:
    """Whether this part of a member picks columns or encodes categories, or might."""
    if isinstance(part, ColumnTransformer | FunctionTransformer) or get_tags(part).input_tags.categorical:
        return hasattr(part, "transform")
    return hasattr(part, "transform") and not type(part).__module__.startswith("sklearn.")


def _in_this_thread() -> parallel_config:
    """A ColumnTransformer calls joblib, which on Dask deadlocks while the members' jobs are being sent."""
    return parallel_config(backend="sequential")


def _dense(X: Any) -> NDArray:
    return X.toarray() if sparse.issparse(X) else X
