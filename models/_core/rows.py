"""Check values that a builder takes for each row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def per_row(name: str, values: Any, rows: int) -> NDArray[np.float64]:
    array = np.asarray(values, dtype=float)
    if array.shape != (rows,):
        raise ValueError(
            f"`{name}` must have one value for each of {rows} rows; got the shape {array.shape}."
        )
    if not np.isfinite(array).all():
        raise ValueError(f"`{name}` is missing or infinite at row {np.isfinite(array).argmin()}.")
    return array


def check_row_weights(row_weights: Any, rows: int) -> NDArray[np.float64]:
    checked = per_row("row_weights", row_weights, rows)
    if (checked < 0).any():
        raise ValueError(f"`row_weights` is negative at row {checked.argmin()}.")
    return checked
