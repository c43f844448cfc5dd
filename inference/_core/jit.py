"""How the samplers' kernels are compiled."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

type Vector = NDArray[np.float64]
type Matrix = NDArray[np.float64]

# NaN must stay NaN, since that is how a failed proposal is rejected.
OPTIONS = {"nogil": True, "cache": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}
compiled = njit(**OPTIONS)


@compiled
def copy(values: NDArray, destination: NDArray) -> None:
    """Slice assignment, without the seconds that Numba spends compiling its error message."""
    for i in range(values.size):
        destination.flat[i] = values.flat[i]
