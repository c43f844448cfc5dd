"""A pool's log likelihood and gradient under fixed weights, in one compiled pass over tiles of rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bmc_ppl.inference._core import compiled

from .tile import NORMAL, STUDENT, tile_likelihood


class Design(NamedTuple):
    """The rows that count, in tiles. The last tile is padded."""

    pool: int
    # (tiles, sums, members, rows in a tile). If masked, the last sum is the mask's.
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
    tiles, count, members, width = design.features.shape
    parameters, slopes = position[members:], gradient[members:]
    wanted = len(gradient) > 0
    gradient[:] = 0.0
    sums, scratch = np.empty((count, width)), np.empty((3 * count, width))
    total = 0.0
    for tile in range(tiles):
        features = design.features[tile]
        y = design.outcomes[tile * width : (tile + 1) * width]
        counts = design.row_weights[tile * width : (tile + 1) * width]
        for k in range(count):
            weighted_sum(features[k], position, sums[k])
        options = design.pool, design.masked, design.unit_weights, wanted
        total += tile_likelihood(options, sums, y, counts, parameters, slopes, scratch)
        # Only a density of numbers can give a row more than 0.
        if total < floor and design.pool not in (NORMAL, STUDENT):
            return -np.inf
        for k in range(count if wanted else 0):
            for j in range(members):
                gradient[j] += dot(sums[k], features[k, j], len(y))
    return total


@compiled
def dot(first: NDArray, second: NDArray, length: int) -> float:
    total = 0.0
    for i in range(length):
        total += first[i] * second[i]
    return total


@compiled
def weighted_sum(features: NDArray, weights: NDArray, out: NDArray) -> None:
    members, width = features.shape
    out[:] = 0.0
    for j in range(0, members - 3, 4):
        a, b, c, d = weights[j], weights[j + 1], weights[j + 2], weights[j + 3]
        p, q, r, s = features[j], features[j + 1], features[j + 2], features[j + 3]
        for i in range(width):
            out[i] += a * p[i] + b * q[i] + c * r[i] + d * s[i]
    for j in range(members - members % 4, members):
        a, p = weights[j], features[j]
        for i in range(width):
            out[i] += a * p[i]
