"""Several arrays in one vector of floats, which compiled code passes on far more cheaply than a tuple."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bmc_ppl.inference._core import inlined


def pack(*arrays: ArrayLike) -> NDArray[np.float64]:
    """The vector starts with where each array starts and ends."""
    flat = [np.ravel(array) for array in arrays]
    bounds = np.cumsum([len(flat) + 1, *map(len, flat)])
    return np.concatenate([bounds, *flat], dtype=float)


@inlined
def part(packed: NDArray, place: int) -> NDArray:
    """A flat view of one array."""
    return packed[int(packed[place]) : int(packed[place + 1])]
