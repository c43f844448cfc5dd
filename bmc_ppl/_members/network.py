"""A small neural network, trained by Adam in single precision."""

from itertools import pairwise
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray
from sklearn.utils import gen_batches

from .stopping import Steps, Stopped

UPDATES_PER_STEP, ROWS_PER_CHUNK = 40, 2048
# Inputs approach this bound smoothly.
BOUND = 3.0
MOST_RAMPS = 200

type Parameters = tuple[NDArray, list[tuple[NDArray, NDArray]]]


class Network(Stopped):
    """A member of the default library: two hidden layers of rectified units.

    A number also enters as up to ``pieces`` ramps between its quantiles, so that sharp effects are easy to
    learn. Each input has a learnt scale, which lets the network ignore it. Predictions use a running mean of
    the weights, which is good at any step, so no schedule needs to know when training ends.
    """

    def __init__(
        self,
        width: int = 64,
        steps: int = 60,
        rate: float = 0.005,
        decay: float = 0.05,
        pieces: int = 0,
        from_line: bool = False,
        on_logs: bool = False,
        classify: bool = False,
        codes: int = 0,
        random_state: int | None = None,
    ) -> None:
        self.width = width
        self.steps = steps
        self.rate = rate
        self.decay = decay
        self.pieces = pieces
        self.from_line = from_line
        self.on_logs = on_logs
        self.classify = classify
        self.codes = codes
        self.random_state = random_state

    def _steps(
        self,
        inputs: NDArray,
        line: NDArray,
        targets: NDArray,
        weights: NDArray,
        aside: tuple[NDArray, NDArray],
        rng: np.random.Generator,
    ) -> Steps:
        knots = _knots(inputs, self.pieces)
        X, new = _features(inputs, knots), _features(aside[0], knots)
        start = self._start(targets, weights)
        targets = (targets - self._offset(start, line) * (not self.classify)).astype(np.float32)
        unit = 1.0 if self.classify else float(targets.std()) or 1.0
        targets /= unit
        shift = (start * self.classify).astype(np.float32)
        sizes = (X.shape[1], self.width, self.width, targets.shape[1])
        values, gradient, first, second, mean = np.zeros((5, _count(sizes)), np.float32)
        (scales, layers), gradients = _unpack(values, sizes), _unpack(gradient, sizes)
        scales[:] = 1
        for matrix, bias in layers[:-1]:
            matrix[:] = rng.standard_normal(matrix.shape) / np.sqrt(len(matrix))
            bias[:] = 0.3 * rng.standard_normal(len(bias))
        batch = int(np.clip(len(X) // 32, 32, 1024))
        shares = (weights / weights.mean() / batch).astype(np.float32)[:, None]
        updates, queue = 0, np.empty(0, np.intp)
        for _ in range(self.steps):
            while len(queue) < UPDATES_PER_STEP * batch:
                queue = np.r_[queue, rng.permutation(len(X))]
            rows_of_step, queue = np.split(queue, [UPDATES_PER_STEP * batch])
            for rows in rows_of_step.reshape(-1, batch):
                *hidden, scores = _forward(X.take(rows, axis=0), scales, layers)
                error = (self._expected(scores + shift) - targets.take(rows, axis=0)) * shares.take(
                    rows, axis=0
                )
                _backward(hidden, error, (scales, layers), gradients)
                updates += 1
                _adam(values, gradient, first, second, mean, updates, self.rate, self.decay)
            state = (start, unit, knots, sizes, mean.copy())
            yield self._offset(start, aside[1]) + unit * _forward(new, *_unpack(mean, sizes))[-1], state

    def _offset(self, start: NDArray, line: NDArray) -> NDArray:
        return line if self.from_line else start

    def _scores(self, state: Any, inputs: NDArray, line: NDArray) -> NDArray:
        start, unit, knots, sizes, values = state
        chunks = gen_batches(len(inputs), ROWS_PER_CHUNK)
        scores = [_forward(_features(inputs[rows], knots), *_unpack(values, sizes))[-1] for rows in chunks]
        return self._offset(start, line) + unit * np.concatenate(scores).astype(float)


def _knots(X: NDArray, pieces: int) -> tuple[NDArray, NDArray, NDArray]:
    """Each ramp's column and ends, which are neighbouring quantiles."""
    columns, lows, highs = [], [], []
    pieces = min(pieces, MOST_RAMPS // X.shape[1])
    for column in range(X.shape[1] if pieces > 1 else 0):
        knots = np.unique(np.quantile(X[:, column], np.linspace(0, 1, pieces + 1), method="nearest"))
        if len(knots) > 2:
            columns += [column] * (len(knots) - 1)
            lows += list(knots[:-1])
            highs += list(knots[1:])
    return np.array(columns, np.intp), np.array(lows, np.float32), np.array(highs, np.float32)


def _features(X: NDArray, knots: tuple[NDArray, NDArray, NDArray]) -> NDArray:
    columns, low, high = knots
    X = X.clip(-1e9, 1e9)
    ramps = ((X.take(columns, axis=1) - low) / (high - low)).clip(0, 1) - 0.5
    return np.hstack([X / np.sqrt(1 + (X / BOUND) ** 2), ramps])


def _count(sizes: tuple[int, ...]) -> int:
    return sizes[0] + sum((rows + 1) * columns for rows, columns in pairwise(sizes))


def _unpack(values: NDArray, sizes: tuple[int, ...]) -> Parameters:
    """Views of the inputs' scales, and of each layer's matrix and bias."""
    layers, used = [], sizes[0]
    for rows, columns in pairwise(sizes):
        block = values[used : used + (rows + 1) * columns].reshape(rows + 1, columns)
        layers.append((block[:-1], block[-1]))
        used += block.size
    return values[: sizes[0]], layers


def _forward(X: NDArray, scales: NDArray, layers: list[tuple[NDArray, NDArray]]) -> list[NDArray]:
    """The inputs, each hidden layer's values, and the scores."""
    values = [X]
    for place, (matrix, bias) in enumerate(layers):
        values.append(np.dot(values[-1], matrix if place else scales[:, None] * matrix))
        _add_bias(values[-1], bias, 0.0 if place < len(layers) - 1 else -np.inf)
    return values


def _backward(inputs: list[NDArray], error: NDArray, parameters: Parameters, gradient: Parameters) -> None:
    """Fill in the gradient, from each layer's inputs and the loss's derivative by the scores."""
    (scales, layers), (by_scale, by_layer), ones = parameters, gradient, np.ones(len(error), error.dtype)
    for place in reversed(range(len(layers))):
        np.dot(inputs[place].T, error, out=by_layer[place][0])
        np.dot(ones, error, out=by_layer[place][1])
        if place:
            error = np.dot(error, layers[place][0].T)
            error *= inputs[place] > 0
    np.einsum("ij,ij->i", by_layer[0][0], layers[0][0], out=by_scale)
    np.multiply(by_layer[0][0], scales[:, None], out=by_layer[0][0])


@njit(nogil=True, cache=True)
def _add_bias(values: NDArray, bias: NDArray, floor: float) -> None:
    for row in range(len(values)):
        for unit in range(len(bias)):
            values[row, unit] = max(values[row, unit] + bias[unit], np.float32(floor))


@njit(nogil=True, cache=True, error_model="numpy", fastmath=True)
def _adam(
    values: NDArray,
    gradient: NDArray,
    first: NDArray,
    second: NDArray,
    mean: NDArray,
    updates: int,
    rate: float,
    decay: float,
) -> None:
    """One update with decoupled weight decay. ``mean`` follows about the last sixth of the updates."""
    single = np.float32
    step = single(rate * np.sqrt(1 - 0.99**updates) / (1 - 0.9**updates))
    kept, share = single(1 - rate * decay), single(6 / (updates + 5))
    for i in range(len(values)):
        # The small term keeps a dead unit's moments from subnormal numbers, which are slow.
        slope = gradient[i] + single(1e-15)
        first[i] += single(0.1) * (slope - first[i])
        second[i] += single(0.01) * (slope * slope - second[i])
        values[i] = kept * values[i] - step * first[i] / (np.sqrt(second[i]) + single(1e-8))
        mean[i] += share * (values[i] - mean[i])
