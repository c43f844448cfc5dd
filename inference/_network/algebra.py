"""The network's density with its output weights integrated out, and its gradient.

Rows come in chunks that fit the cache, shaped (chunks, ..., rows), in single or double precision. Everything
follows from the Gram matrix of the *features*: a constant, each node's activation and the target, scaled by
each row's precision.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from bmc_ppl.inference._core import OPTIONS, compiled
from bmc_ppl.models._network import activation

type Floats = NDArray[np.float64]

# Numba optimises a function again inside each level of its callers, so moves are pasted into the cycle.
move = njit(**OPTIONS, inline="always")

MAX_CHUNK_ROWS = 512
# A chunk is padded to a multiple of this, so that loops over it are whole vectors.
VECTOR_ROWS = 32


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
    chunks = max(1, -(-len(values) // MAX_CHUNK_ROWS))
    rows = VECTOR_ROWS * max(1, -(-len(values) // (chunks * VECTOR_ROWS)))
    padded = np.zeros((chunks * rows, *values.shape[1:]))
    padded[: len(values)] = values
    return np.ascontiguousarray(padded.reshape(chunks, rows, *values.shape[1:]).swapaxes(1, -1))


@compiled
def combine(weights: Floats, values: Floats, result: Floats) -> None:
    """Write ``weights @ values``, four lines of ``values`` at a time. BLAS is slower on matrices so flat."""
    last, zero = len(values) - 1, values.dtype.type(0)
    for i in range(len(weights)):
        for k0 in range(0, len(values), 4):
            k1, k2, k3 = min(k0 + 1, last), min(k0 + 2, last), min(k0 + 3, last)
            w0, w1 = weights[i, k0], weights[i, k1] if k1 > k0 else zero
            w2, w3 = weights[i, k2] if k2 > k1 else zero, weights[i, k3] if k3 > k2 else zero
            for row in range(values.shape[1]):
                part = (
                    w0 * values[k0, row] + w1 * values[k1, row] + w2 * values[k2, row] + w3 * values[k3, row]
                )
                result[i, row] = result[i, row] + part if k0 else part


@compiled
def products(a: Floats, b: Floats, result: Floats) -> None:
    """Write the sum of ``a[chunk] @ b[chunk].T``, in blocks of 3 x 3 whose sums stay in registers.

    Past the end, the last line is repeated.
    """
    (height, width), symmetric = result.shape, a is b
    result.fill(0.0)
    for chunk in range(len(a)):
        for i0 in range(0, height, 3):
            i1, i2 = min(i0 + 1, height - 1), min(i0 + 2, height - 1)
            for j0 in range(0, i0 + 1 if symmetric else width, 3):
                j1, j2 = min(j0 + 1, width - 1), min(j0 + 2, width - 1)
                s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = a.dtype.type(0)
                for row in range(a.shape[2]):
                    a0, a1, a2 = a[chunk, i0, row], a[chunk, i1, row], a[chunk, i2, row]
                    b0, b1, b2 = b[chunk, j0, row], b[chunk, j1, row], b[chunk, j2, row]
                    s00, s01, s02 = s00 + a0 * b0, s01 + a0 * b1, s02 + a0 * b2
                    s10, s11, s12 = s10 + a1 * b0, s11 + a1 * b1, s12 + a1 * b2
                    s20, s21, s22 = s20 + a2 * b0, s21 + a2 * b1, s22 + a2 * b2
                sums = (s00, s01, s02, s10, s11, s12, s20, s21, s22)
                for down in range(min(3, height - i0)):
                    for across in range(min(3, width - j0)):
                        result[i0 + down, j0 + across] += sums[3 * down + across]
    for i in range(height if symmetric else 0):
        for j in range(i):
            result[j, i] = result[i, j]


@compiled
def add_curves(x: Floats, hidden: Floats, output: Floats, curves: Floats) -> None:
    """Add each draw's values to its own (chunks, rows) of ``curves``, or all to the only one.

    ``hidden`` is (draws x nodes, terms), and ``output`` is (draws, nodes + 1).
    """
    nodes, rows = output.shape[1] - 1, x.shape[2]
    inputs = np.empty((nodes, rows))
    for chunk in range(len(x)):
        for draw in range(len(output)):
            combine(hidden[draw * nodes : (draw + 1) * nodes], x[chunk], inputs)
            curve, intercept = min(draw, len(curves) - 1), output[draw, 0]
            for row in range(rows):
                curves[curve, chunk, row] += intercept
            for node in range(nodes):
                weight = output[draw, node + 1]
                for row in range(rows):
                    curves[curve, chunk, row] += weight * activation(inputs[node, row])


@compiled
def new_workspace(x: Floats, nodes: int) -> Workspace:
    chunks, _, rows = x.shape
    features, slopes = np.empty((chunks, nodes + 2, rows), x.dtype), np.empty((chunks, nodes, rows), x.dtype)
    return Workspace(features, slopes, np.empty((nodes + 2, nodes + 2)))


@compiled
def fill_features(x: Floats, y: Floats, root_precision: Floats, hidden: Floats, work: Workspace) -> None:
    features, slopes, gram = work
    nodes, weights, quarter = len(hidden), hidden.astype(x.dtype), x.dtype.type(0.25)
    for chunk in range(len(x)):
        combine(weights, x[chunk], slopes[chunk])
        for row in range(x.shape[2]):
            features[chunk, 0, row] = root_precision[chunk, row]
            features[chunk, nodes + 1, row] = root_precision[chunk, row] * y[chunk, row]
        for node in range(nodes):
            for row in range(x.shape[2]):
                value, root = activation(slopes[chunk, node, row]), root_precision[chunk, row]
                features[chunk, node + 1, row] = root * value
                slopes[chunk, node, row] = root * (quarter - value * value)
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
    pulls = np.empty(slopes.shape[1:], x.dtype)
    for chunk in range(len(x)):
        combine(mixing, features[chunk], pulls)
        for node in range(nodes):
            for row in range(x.shape[2]):
                slopes[chunk, node, row] *= pulls[node, row]
    products(slopes, x, gradient)
