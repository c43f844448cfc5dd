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
    for row in range(rows):
        terms[row, 0] = 1.0
        for k in range(inputs):
            value = np.float64(x[row, k])
            value = x_scaling[2, k] if value < x_scaling[2, k] else value
            value = x_scaling[3, k] if value > x_scaling[3, k] else value
            terms[row, k + 1] = (value - x_scaling[0, k]) * x_scaling[1, k]
    nodes = np.dot(_copied(hidden, np.empty(hidden.shape)), terms.T)
    for node in range(len(nodes)):
        for row in range(rows):
            nodes[node, row] = activation(nodes[node, row])
    return terms, nodes


@njit(**OPTIONS)
def forward(x: NDArray, x_scaling: NDArray, y_scaling: NDArray, hidden: NDArray, output: NDArray) -> NDArray:
    nodes = _layers(x, x_scaling, hidden)[1]
    curve = np.empty(len(x), hidden.dtype)
    curve[:] = y_scaling[0] + y_scaling[1] * output[0]
    for node in range(len(nodes)):
        weight = y_scaling[1] * output[node + 1]
        for row in range(len(x)):
            curve[row] += weight * nodes[node, row]
    return curve


@njit(**OPTIONS | {"fastmath": {"contract", "reassoc"}})
def backward(
    x: NDArray, x_scaling: NDArray, y_scaling: NDArray, hidden: NDArray, output: NDArray, by_curve: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Gradients by the hidden weights, the output weights and each node's (nodes, rows) input."""
    terms, nodes = _layers(x, x_scaling, hidden)
    pull, by_output, total = np.empty(len(x)), np.empty(len(output), output.dtype), 0.0
    for row in range(len(x)):
        pull[row] = y_scaling[1] * by_curve[row]
        total += pull[row]
    by_output[0] = total
    for node in range(len(nodes)):
        weight, total = output[node + 1], 0.0
        for row in range(len(x)):
            value = nodes[node, row]
            total += pull[row] * value
            nodes[node, row] = weight * pull[row] * (0.25 - value * value)
        by_output[node + 1] = total
    return _copied(np.dot(nodes, terms), np.empty(hidden.shape, hidden.dtype)), by_output, nodes
