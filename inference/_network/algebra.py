"""The network's density with its output weights integrated out, and its gradient.

Rows come in chunks, shaped (chunks, ..., CHUNK_ROWS), in single or double precision. Everything follows from
the Gram matrix of the *features*: a constant, each node's activation and the target, scaled by each row's
precision.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from bmc_ppl.inference._core import OPTIONS, compiled

from .lanes import load, store, total

type Floats = NDArray[np.float64]

inlined = njit(**OPTIONS, forceinline=True)
# Numba optimises a function again inside each level of its callers, so moves are pasted into the cycle.
move = njit(**OPTIONS, inline="always")

CHUNK_ROWS = 32
REGISTER_ROWS = 8
CACHED_CHUNKS = 16


class Target(NamedTuple):
    """The posterior to sample. Row ``i`` has the noise variance ``variance / precision[i]``."""

    x: Floats  # (chunks, terms, rows), with a first term of 1
    y: Floats  # (chunks, rows), as are the next three
    counts: Floats  # the power of each row's likelihood
    precision: Floats
    nu: Floats  # Student's degrees of freedom; infinite for normal noise
    hidden_precision: Floats  # (nodes, terms), of the zero-mean normal prior
    output_precision: Floats  # (nodes + 1,)
    variance_shape: float  # of the inverse-gamma prior; 0 keeps the variance as it is
    variance_scale: float


class Workspace(NamedTuple):
    """What `fill_features` writes."""

    features: Floats  # (chunks, nodes + 2, rows)
    slopes: Floats  # (chunks, nodes, rows): each feature's derivative by its node's input
    gram: Floats  # (nodes + 2, nodes + 2), in double precision


def in_chunks(values: Floats) -> Floats:
    """Pad (rows, ...) with zeros, and rearrange it as (chunks, ..., rows of a chunk)."""
    chunks = max(1, -(-len(values) // CHUNK_ROWS))
    padded = np.zeros((chunks * CHUNK_ROWS, *values.shape[1:]))
    padded[: len(values)] = values
    return np.ascontiguousarray(padded.reshape(chunks, CHUNK_ROWS, *values.shape[1:]).swapaxes(1, -1))


@inlined
def activation(z: Any) -> Any:
    """``logistic(z) - 1/2`` of lanes: to within 1e-14 in double precision, and 1e-6 in single.

    ``exp(z)`` is a (4, 4) Padé approximant of ``exp(z / 2 ** squarings)``, squared that many times.
    """
    squarings = 5 if z.itemsize == 8 else 2
    unit, limit = 1 / (1 << squarings), 8.0 * squarings
    z = min(max(z, -limit), limit)
    square = z * z
    even = 1.0 + square * (unit**2 * 3 / 28 + square * (unit**4 / 1680))
    odd = z * (unit / 2 + square * (unit**3 / 84))
    above, below = even + odd, even - odd
    for _ in range(squarings):
        above, below = above * above, below * below
    return above / (above + below) - 0.5


@inlined
def combine(weights: Floats, which: int, values: Floats, chunk: int) -> Any:
    """``weights[which] @ values[chunk]``, as lanes."""
    result = weights[which, 0] * load(values, (chunk, 0, 0), CHUNK_ROWS)
    for k in range(1, values.shape[1]):
        result = result + weights[which, k] * load(values, (chunk, k, 0), CHUNK_ROWS)
    return result


@compiled
def products(a: Floats, b: Floats, result: Floats) -> None:
    """Write the sum of ``a[chunk] @ b[chunk].T``, in blocks of 3 x 3 that stay in registers."""
    (height, width), symmetric = result.shape, a is b
    result.fill(0.0)
    zero = load(a, (0, 0, 0), REGISTER_ROWS) * 0.0
    for first in range(0, len(a), CACHED_CHUNKS):
        for i in range(0, height, 3):
            for j in range(0, i + 1 if symmetric else width, 3):
                s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = zero
                for chunk in range(first, min(first + CACHED_CHUNKS, len(a))):
                    for row in range(0, CHUNK_ROWS, REGISTER_ROWS):
                        a0, a1, a2 = _three(a, chunk, i, row)
                        b0, b1, b2 = _three(b, chunk, j, row)
                        s00, s01, s02 = s00 + a0 * b0, s01 + a0 * b1, s02 + a0 * b2
                        s10, s11, s12 = s10 + a1 * b0, s11 + a1 * b1, s12 + a1 * b2
                        s20, s21, s22 = s20 + a2 * b0, s21 + a2 * b1, s22 + a2 * b2
                sums = (s00, s01, s02, s10, s11, s12, s20, s21, s22)
                for down in range(min(3, height - i)):
                    for across in range(min(3, width - j)):
                        result[i + down, j + across] += total(sums[3 * down + across])
    for i in range(height if symmetric else 0):
        for j in range(i):
            result[j, i] = result[i, j]


@inlined
def _three(values: Floats, chunk: int, k: int, row: int) -> Any:
    """Past the end, the last is repeated."""
    last = values.shape[1] - 1
    return (
        load(values, (chunk, k, row), REGISTER_ROWS),
        load(values, (chunk, min(k + 1, last), row), REGISTER_ROWS),
        load(values, (chunk, min(k + 2, last), row), REGISTER_ROWS),
    )


@compiled
def add_curves(x: Floats, hidden: Floats, output: Floats, curves: Floats) -> None:
    """Add each draw's values to its own (chunks, rows) of ``curves``, or all to the only one.

    ``hidden`` is (draws x nodes, terms), and ``output`` is (draws, nodes + 1).
    """
    nodes = output.shape[1] - 1
    for first in range(0, len(x), CACHED_CHUNKS):
        for draw in range(len(output)):
            curve = min(draw, len(curves) - 1)
            for chunk in range(first, min(first + CACHED_CHUNKS, len(x))):
                values = load(curves, (curve, chunk, 0), CHUNK_ROWS) + output[draw, 0]
                for node in range(nodes):
                    z = combine(hidden, draw * nodes + node, x, chunk)
                    values = values + output[draw, node + 1] * activation(z)
                store(curves, (curve, chunk, 0), values)


@compiled
def new_workspace(x: Floats, nodes: int) -> Workspace:
    chunks, _, rows = x.shape
    features, slopes = np.empty((chunks, nodes + 2, rows), x.dtype), np.empty((chunks, nodes, rows), x.dtype)
    return Workspace(features, slopes, np.empty((nodes + 2, nodes + 2)))


@compiled
def fill_features(x: Floats, y: Floats, root_precision: Floats, hidden: Floats, work: Workspace) -> None:
    features, slopes, gram = work
    nodes, weights = len(hidden), hidden.astype(x.dtype)
    for chunk in range(len(x)):
        root = load(root_precision, (chunk, 0), CHUNK_ROWS)
        store(features, (chunk, 0, 0), root)
        store(features, (chunk, nodes + 1, 0), root * load(y, (chunk, 0), CHUNK_ROWS))
        for node in range(nodes):
            store(slopes, (chunk, node, 0), combine(weights, node, x, chunk))
        for node in range(nodes):
            value = activation(load(slopes, (chunk, node, 0), CHUNK_ROWS))
            store(features, (chunk, node + 1, 0), root * value)
            store(slopes, (chunk, node, 0), root * (0.25 - value * value))
    products(features, features, gram)


@compiled
def add_scaled(sums: Floats, factor: float, values: Floats) -> None:
    for i in range(sums.size):
        sums.flat[i] += factor * values.flat[i]


@compiled
def sweep(matrix: Floats, k: int, direction: float, column: Floats) -> None:
    """Goodnight's sweep operator: put feature ``k`` into the regression (1), or take it out (-1).

    Among features that are in, the matrix holds minus the posterior covariance of their weights; between
    those and the rest, regression coefficients; among the rest, the Gram matrix of the residuals.
    """
    size, inverse = len(matrix), 1 / matrix[k, k]
    for i in range(size):
        column[i] = matrix[k, i]
    for i in range(size):
        factor = column[i] * inverse
        for j in range(size):
            matrix[i, j] -= factor * column[j]
    for i in range(size):
        matrix[i, k] = matrix[k, i] = direction * inverse * column[i]
    matrix[k, k] = -inverse


@compiled
def include(gram: Floats, k: int, prior_precision: float, column: Floats) -> float:
    """Put feature ``k`` into the regression. Returns its precision, given those that are in already."""
    precision = gram[k, k] = max(gram[k, k], 0.0) + prior_precision
    sweep(gram, k, 1.0, column)
    return precision


@compiled
def energy(gram: Floats, output_precision: Floats) -> float:
    """Minus the log marginal likelihood of the hidden weights, up to a constant. Sweeps ``gram``.

    With features F, target t, A = F F' + diag(output_precision) and m = inv(A) F t, it is
    (log det A + t't - m' A m) / 2.
    """
    target, column = len(output_precision), np.empty(len(gram))
    twice = 0.0
    for k in range(target):
        twice += np.log(include(gram, k, output_precision[k], column))
    return (twice + gram[target, target]) / 2


@compiled
def fill_gradient(x: Floats, work: Workspace, gradient: Floats) -> None:
    """Of `energy`, which must have swept ``work.gram``. Its derivative by F is (inv(A) + m m') F - m t'."""
    features, slopes, gram = work
    nodes, target = len(gradient), len(gradient) + 1
    mixing = np.empty((nodes, nodes + 2), x.dtype)
    for node in range(nodes):
        mean = gram[target, node + 1]
        for k in range(target):
            mixing[node, k] = mean * gram[target, k] - gram[node + 1, k]
        mixing[node, target] = -mean
    for chunk in range(len(x)):
        for node in range(nodes):
            pull = combine(mixing, node, features, chunk) * load(slopes, (chunk, node, 0), CHUNK_ROWS)
            store(slopes, (chunk, node, 0), pull)
    products(slopes, x, gradient)
