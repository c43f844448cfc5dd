"""Predict many rows in blocks, on every core."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray

from bmc_ppl.inference._core import one_blas_thread

ROWS_PER_BLOCK = 16_384


def in_blocks(predict: Callable[[NDArray], NDArray], X: NDArray) -> NDArray:
    """``predict(X)``, for a function that is safe on threads and releases the GIL."""
    if len(X) <= ROWS_PER_BLOCK:
        return predict(X)
    blocks = (X[start : start + ROWS_PER_BLOCK] for start in range(0, len(X), ROWS_PER_BLOCK))
    with one_blas_thread(), ThreadPoolExecutor(cpu_count()) as pool:
        return np.concatenate(list(pool.map(predict, blocks)))
