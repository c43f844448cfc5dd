"""One column of a user's table, as floats: numbers as they are, dates as days, categories as codes."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

MANY_LEVELS = 32
# A column of more different values than this, none repeated, is taken for ids for good.
MOST_IDS = 10_000
NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
DATES = {"datetime64", "datetime", "date"}
DURATIONS = {"timedelta64", "timedelta"}

type Kind = Literal["number", "date", "duration", "category", "empty"]


@dataclass(frozen=True)
class Column:
    """How to read a column. A category's code is its place in ``levels``; any other value is a gap.

    ``unique`` is set only for a fit that goes on in batches, while no level has come twice.
    """

    kind: Kind = "number"
    levels: tuple[str, ...] = ()
    unique: bool = False

    @property
    def ids(self) -> bool:
        return self.kind == "category" and (
            not self.levels or (self.unique and len(self.levels) > MANY_LEVELS)
        )

    def read(self, values: pd.Series) -> NDArray[np.float64]:
        if self.kind == "category":
            codes, distinct = _factorize(values)
            known = pd.Index(self.levels, dtype=object).get_indexer(pd.Index(_text(distinct), dtype=object))
            return np.append(np.where(known < 0, np.nan, known), np.nan)[codes]
        if values.isna().all():
            return np.full(len(values), np.nan)
        if isinstance(values.dtype, pd.CategoricalDtype):
            values = values.astype(object)
        held = _kind(values)
        if self.kind == "empty":
            return Column().read(values) if held == "number" else np.full(len(values), np.nan)
        if held not in (self.kind, "category"):
            raise ValueError(
                f"Column {values.name!r} of X held {self.kind}s in `fit`, and now holds {held}s."
            )
        try:
            if self.kind == "date":
                values = pd.to_datetime(values, utc=True).dt.tz_localize(None).to_numpy()
                return (values - np.datetime64(0, "D")) / np.timedelta64(1, "D")
            if self.kind == "duration":
                return pd.to_timedelta(values).to_numpy() / np.timedelta64(1, "D")
            return values.to_numpy(dtype=np.float64, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise ValueError(f"Column {values.name!r} of X must hold {self.kind}s: {error}") from error


def learn_column(values: pd.Series, keep_ids: bool = False) -> Column:
    """Decide from the training rows what a column holds.

    Text that spells measurements (fractions, or many different whole numbers) is read as numbers,
    unless its dtype is ``category``. A column of unique ids gets no levels, so it is all gaps.
    """
    if values.isna().all():
        return Column("empty")
    if (kind := _kind(values)) != "category":
        return Column(kind)
    codes, distinct = _factorize(values)
    declared = isinstance(values.dtype, pd.CategoricalDtype)
    if not declared:
        numbers = pd.to_numeric(pd.Series(_text(distinct), dtype=object), errors="coerce")
        if numbers.notna().all() and (len(numbers) > MANY_LEVELS or (numbers % 1 != 0).any()):
            return Column("number")
    unique = len(distinct) == np.count_nonzero(codes >= 0)
    if unique and keep_ids and len(distinct) <= MOST_IDS:
        return Column("category", tuple(sorted(set(_text(distinct)))), unique=True)
    if unique and len(distinct) > MANY_LEVELS:
        return Column("category")
    levels = dict.fromkeys(_text(values.cat.categories if declared else distinct))
    return Column("category", tuple(levels if declared and values.cat.ordered else sorted(levels)))


def extend_column(column: Column, values: pd.Series, revise: bool) -> Column:
    """The column after more rows. Levels keep their codes. Only with ``revise`` may its use change."""
    if column.kind == "empty":
        return learn_column(values, keep_ids=revise)
    if not column.levels:
        return column
    if column.ids and not revise:
        return Column("category")
    levels = tuple(dict.fromkeys((*column.levels, *_text(_factorize(values)[1]))))
    if revise and len(levels) > len(column.levels) and not isinstance(values.dtype, pd.CategoricalDtype):
        anew = learn_column(pd.Series(levels, name=values.name))
        if anew.kind != "category":
            return anew
    unique = revise and column.unique and len(levels) == len(column.levels) + values.count()
    return (
        Column("category") if unique and len(levels) > MOST_IDS else Column("category", levels, bool(unique))
    )


def _kind(values: pd.Series) -> Kind:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return "category"
    present = values.dropna() if values.dtype == object else values
    inferred = infer_dtype(present)
    if inferred == "complex":
        raise ValueError(f"Complex data not supported, in column {values.name!r} of X.")
    if inferred in NUMBERS or values.dtype.kind in "biuf":
        return "number"
    if inferred in DATES or values.dtype.kind == "M":
        return "date"
    return "duration" if inferred in DURATIONS or values.dtype.kind == "m" else "category"


def _factorize(values: pd.Series) -> tuple[NDArray[np.intp], pd.Index]:
    try:
        return pd.factorize(values)
    except (TypeError, NotImplementedError) as error:
        raise TypeError(
            f"In column {values.name!r} of X, each argument must be a string, a date or a number: {error}"
        ) from error


def _text(levels: Any) -> list[str]:
    """Spell levels so that 1, 1.0 and "1" are one: a gap or a trip through a file changes the dtype."""
    return [
        str(int(level) if isinstance(level, float) and level.is_integer() else level)
        for level in levels.tolist()
    ]
