"""A pool's log likelihood and gradient under fixed weights, in one compiled pass over batches of rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bmc_ppl.inference._core import compiled

from .pools import NORMAL, STUDENT, batch_likelihood


class Design(NamedTuple):
    """The rows that count, in batches. The last batch is padded."""

    pool: int | None  # as `batch_likelihood` takes it
    # (batches, sums, members, rows in a batch). If masked, the last sum is the mask's.
    features: NDArray[np.float64]
    outcomes: NDArray[np.float64]  # (rows,)
    row_weights: NDArray[np.float64]  # (rows,)
    rows: NDArray[np.intp]  # where each row is in the model's data
    masked: bool
    unit_weights: bool


def log_likelihood(design: Design, position: NDArray, gradient: NDArray | None = None) -> float:
    return log_likelihood_above(design, position, np.empty(0) if gradient is None else gradient, -np.inf)


@compiled
def log_likelihood_above(design: Design, position: NDArray, gradient: NDArray, floor: float) -> float:
    """At ``position``: the weights, then the pool's parameters. Fills ``gradient`` unless it is empty.

    Minus infinity may stand for any value below ``floor``.
    """
    batches, count, members, width = design.features.shape
    parameters, slopes = position[members:], gradient[members:]
    weights, by_weights = position.reshape(1, len(position)), gradient.reshape(1, len(gradient))
    wanted = len(gradient) > 0
    gradient[:] = 0.0
    sums, scratch = np.empty((count, width)), np.empty((3 * count, width))
    total = 0.0
    for batch in range(batches):
        features = design.features[batch]
        y = design.outcomes[batch * width : (batch + 1) * width]
        counts = design.row_weights[batch * width : (batch + 1) * width]
        for k in range(count):
            multiply(weights, features[k], sums[k : k + 1])
        options = design.masked, design.unit_weights, wanted
        total += batch_likelihood(design.pool, options, sums, y, counts, parameters, slopes, scratch)
        # Only a density of numbers can give a row more than 0.
        if total < floor and design.pool != NORMAL and design.pool != STUDENT:
            return -np.inf
        for k in range(count if wanted else 0):
            add_products(sums[k : k + 1], features[k], len(y), by_weights)
    return total


# These index their arrays, since Numba counts references to each view with a slow atomic operation.


@compiled
def multiply(left: NDArray, features: NDArray, out: NDArray) -> None:
    """Set ``out`` to ``left @ features``, using as many of ``left``'s columns as there are features."""
    count, width = features.shape
    for k in range(len(out)):
        for i in range(width):
            out[k, i] = left[k, 0] * features[0, i]
        for j in range(1, count - 3, 4):
            a, b, c, d = left[k, j], left[k, j + 1], left[k, j + 2], left[k, j + 3]
            for i in range(width):
                out[k, i] += (
                    a * features[j, i]
                    + b * features[j + 1, i]
                    + c * features[j + 2, i]
                    + d * features[j + 3, i]
                )
        for j in range(count - (count - 1) % 4, count):
            a = left[k, j]
            for i in range(width):
                out[k, i] += a * features[j, i]


@compiled
def add_products(values: NDArray, features: NDArray, rows: int, out: NDArray) -> None:
    """Add ``values @ features.T``, over a batch's first rows, to the first columns of ``out``."""
    count = len(features)
    for k in range(len(values)):
        for j in range(0, count - 3, 4):
            a = b = c = d = 0.0
            for i in range(rows):
                a += features[j, i] * values[k, i]
                b += features[j + 1, i] * values[k, i]
                c += features[j + 2, i] * values[k, i]
                d += features[j + 3, i] * values[k, i]
            out[k, j] += a
            out[k, j + 1] += b
            out[k, j + 2] += c
            out[k, j + 3] += d
        for j in range(count - count % 4, count):
            a = 0.0
            for i in range(rows):
                a += features[j, i] * values[k, i]
            out[k, j] += a
