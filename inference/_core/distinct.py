"""Merge equal rows. Chains amplify rounding, so only then do whole weights give the draws that copies do."""

import numpy as np
from numpy.typing import NDArray


def distinct_rows(table: NDArray, row_weights: NDArray | None) -> tuple[NDArray[np.intp], NDArray]:
    """Where each distinct row that counts is, in an order set by its values alone, and its total weight."""
    table = np.ascontiguousarray(table + 0.0)
    # As bytes, so that gaps equal each other.
    _, first, which = np.unique(table.view(f"V{table[0].nbytes}").ravel(), True, True)
    totals = np.bincount(which, row_weights).astype(float)
    return first[totals > 0], totals[totals > 0]
