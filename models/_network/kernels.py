"""The network's value and gradient in Numba.

Nearly all of their time would go on the C library's ``exp``, so the logistic function is written in
arithmetic alone, which the compiler turns into vector instructions.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

# NaN must stay NaN, since that is how a failed proposal is rejected.
OPTIONS = {"nogil": True, "cache": True, "error_model": "numpy", "fastmath": {"contract"}}
# Work arrays this short stay in the cache, and their memory is reused from one call to the next.
CHUNK_ROWS = 256


@njit(**OPTIONS, forceinline=True)
def activation(z: Any) -> Any:
    """``logistic(z) - 1/2`` in the precision of ``z``: to within 1e-14 in double, and 1e-6 in single.

    ``exp(z)`` is a (4, 4) Padé approximant of ``exp(z / 2 ** squarings)``, squared that many times.
    """
    real = type(z)
    squarings = 2 if np.finfo(real).bits == 32 else 5
    unit, limit = 1 / (1 << squarings), real(8 * squarings)
    z = limit if z > limit else z
    z = -limit if z < -limit else z
    square = z * z
    even = real(1) + square * (real(unit * unit * 3 / 28) + square * real(unit * unit * unit * unit / 1680))
    odd = z * (real(unit / 2) + square * real(unit * unit * unit / 84))
    above, below = even + odd, even - odd
    for _ in range(squarings):
        above, below = above * above, below * below
    return above / (above + below) - real(0.5)


@njit(**OPTIONS)
def _copied(values: NDArray, result: NDArray) -> NDArray:
    """``astype``, which Numba is slow to compile."""
    for i in range(len(values)):
        for j in range(values.shape[1]):
            result[i, j] = values[i, j]
    return result


@njit(**OPTIONS)
def _layers(x: NDArray, x_scaling: NDArray, hidden: NDArray) -> tuple[NDArray, NDArray]:
    """The (rows, terms) scaled inputs after a 1, and the (nodes, rows) activations."""
    rows, inputs = x.shape
    if len(x_scaling) != 4 or not inputs == x_scaling.shape[1] == hidden.shape[1] - 1:
        raise ValueError("The network was built on another number of inputs than it was given.")
    terms = np.empty((rows, inputs + 1))
    # PyTensor's arrays may have any strides, and only loops over contiguous ones are vectorised.
    values, scaling = np.ascontiguousarray(x), np.ascontiguousarray(x_scaling)
    for row in range(rows):
        terms[row, 0] = 1.0
        for k in range(inputs):
            value, low, high = np.float64(values[row, k]), scaling[2, k], scaling[3, k]
            value = low if value < low else value
            value = high if value > high else value
            terms[row, k + 1] = (value - scaling[0, k]) * scaling[1, k]
    nodes = np.dot(hidden, terms.T)
    flat = nodes.reshape(-1)
    for i in range(len(flat)):
        flat[i] = activation(flat[i])
    return terms, nodes


@njit(**OPTIONS)
def forward(x: NDArray, x_scaling: NDArray, y_scaling: NDArray, hidden: NDArray, output: NDArray) -> NDArray:
    weights, curve = _copied(hidden, np.empty(hidden.shape)), np.empty(len(x), hidden.dtype)
    curve[:] = y_scaling[0] + y_scaling[1] * output[0]
    for first in range(0, len(x), CHUNK_ROWS):
        part = curve[first : first + CHUNK_ROWS]
        nodes = _layers(x[first : first + CHUNK_ROWS], x_scaling, weights)[1]
        for node in range(len(nodes)):
            weight = y_scaling[1] * output[node + 1]
            for row in range(len(part)):
                part[row] += weight * nodes[node, row]
    return curve


@njit(**OPTIONS | {"fastmath": {"contract", "reassoc"}})
def backward(
    x: NDArray,
    x_scaling: NDArray,
    y_scaling: NDArray,
    hidden: NDArray,
    output: NDArray,
    by_curve: NDArray,
    kept_rows: NDArray,
) -> tuple[NDArray, NDArray, NDArray]:
    """Gradients by the hidden and output weights, and by each node's input, as (nodes, rows).

    The last is for as many rows as ``kept_rows`` is long. JAX could not take that number as a value.
    """
    weights, by_node = _copied(hidden, np.empty(hidden.shape)), np.empty((len(hidden), len(kept_rows)))
    by_hidden, by_output = np.zeros(hidden.shape, hidden.dtype), np.zeros(len(output), output.dtype)
    for first in range(0, len(x), CHUNK_ROWS):
        terms, nodes = _layers(x[first : first + CHUNK_ROWS], x_scaling, weights)
        pull = np.empty(len(terms))
        for row in range(len(pull)):
            pull[row] = y_scaling[1] * by_curve[first + row]
        by_output[0] += pull.sum()
        for node in range(len(nodes)):
            weight, total = output[node + 1], 0.0
            for row in range(len(pull)):
                value = nodes[node, row]
                total += pull[row] * value
                nodes[node, row] = weight * pull[row] * (0.25 - value * value)
            by_output[node + 1] += total
            for row in range(min(len(pull), by_node.shape[1] - first)):
                by_node[node, first + row] = nodes[node, row]
        part = np.dot(nodes, terms)
        for node in range(len(part)):
            for term in range(part.shape[1]):
                by_hidden[node, term] += part[node, term]
    return by_hidden, by_output, by_node
