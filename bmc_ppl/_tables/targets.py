"""Reading ``y``."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import column_or_1d

from .cells import MANY_LEVELS, NO_VALUE, tidy
from .levels import fold
from .quantities import parse_numbers
from .table import refuse_rows

AS_THEY_ARE = "To keep the labels as they are, pass `pd.Categorical(y)`."


def read_target(y: Any, rows: int) -> NDArray[np.float64]:
    """A regressor's target, as (rows,) finite floats."""
    values = _read_y(y, rows)
    if values.dtype.kind in "mM":
        raise ValueError("y must hold numbers, not dates or durations. Divide a duration by its unit.")
    try:
        target = values.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        row = np.isnan(parse_numbers(tidy(values))).argmax()
        raise ValueError(
            f"y must hold numbers, but has {str(values[row])!r} in row {row}. Drop the rows that have no "
            "outcome, and give the others as plain numbers."
        ) from error
    refuse_rows(~np.isfinite(target), "y is infinite or NaN")
    return target


def read_labels(y: Any, rows: int) -> tuple[NDArray, NDArray[np.intp]]:
    """A classifier's target: the sorted classes as they were given, and each row's index among them."""
    values = _read_y(y, rows)
    if values.dtype.kind == "f":
        refuse_rows(np.isinf(values), "y is infinite")
    codes, classes = pd.factorize(values)
    if values.dtype.kind == "f":
        _refuse_continuous(classes, min(MANY_LEVELS, rows / 2))
    elif values.dtype.kind in "OUST" and not _is_categorical(y):
        _check_spellings(classes, codes)
    try:
        order = np.argsort(classes)
    except TypeError:
        order = np.argsort([str(label) for label in classes])
    return classes[order].astype(values.dtype), np.argsort(order)[codes]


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
    refuse_rows(pd.isna(values), "y is missing (NaN)")
    return values


def _is_categorical(y: Any) -> bool:
    if nw.dependencies.is_into_series(y):
        return nw.from_native(y, series_only=True).dtype in (nw.Categorical, nw.Enum)
    return isinstance(y, pd.Categorical)


def _refuse_continuous(classes: NDArray[np.float64], most: float) -> None:
    if len(classes) > most and (classes % 1 != 0).any():
        raise ValueError("Unknown label type: y looks continuous. Use a regressor, or give labels as text.")


def _check_spellings(classes: NDArray, codes: NDArray[np.intp]) -> None:
    """Refuse text that would silently make a class of a gap, of a second spelling, or of each number."""
    texts = tidy(classes)
    if len(texts) > max(MANY_LEVELS, len(codes) / 2) and (parse_numbers(texts) % 1 > 0).mean() > 0.5:
        raise ValueError(f"Unknown label type: y looks continuous. Use a regressor. {AS_THEY_ARE}")
    labels, seen = classes.tolist(), dict[str, int]()
    for code, text in enumerate(texts):
        # Case tells short labels apart: letters, and genotypes such as "AA" and "Aa".
        first = seen.setdefault(text if len(text) <= 2 and text.isalpha() else fold(text), code)
        if text.lower() in NO_VALUE:
            fault = "which looks like a gap. Drop those rows."
        elif first != code:
            fault = f"and also {labels[first]!r}. Spell each class in one way."
        else:
            continue
        raise ValueError(f"y has {labels[code]!r} in row {np.argmax(codes == code)}, {fault} {AS_THEY_ARE}")
