"""Move the gate, with the rows' assignments summed out.

An expert's part of the posterior is a thin ridge while it holds many rows and the whole prior while it holds
none, and experts trade places. No metric learnt in tuning fits both, so these moves are slice samples. Each
shifts the logits of some experts together, by a constant or by a slope about one of the rows.

The Dirichlet weights are normalised gamma variables, and the zero-sum effects centred normal ones. The moves
work on those, whose priors are independent.
"""

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from bmc_ppl.inference._combination import multiply
from bmc_ppl.inference._core import Matrix, compiled, exp, inlined, log

from .arrays import Priors

# For each row: sums over the moved experts and over the rest, of odds and of odds times densities; the shift
# of the moved logits for a unit of distance; and the factor on their odds at the latest distance.
MOVED, MOVED_DENSITY, REST, REST_DENSITY, SHIFT, FACTOR = WORK_LINES = tuple(range(6))
BATCH_ROWS = 256
GROUP_MOVES = 2
MOST_SLOPES = 4
MOST_SHRINKS = 50
TINY = 1e-300


@compiled
def exponentiate(logs: Matrix) -> None:
    """Turn (experts, rows) logarithms into ratios to each row's largest."""
    experts, rows = logs.shape
    top = np.zeros(rows)
    for k in range(experts):
        for i in range(rows):
            top[i] = max(top[i], logs[k, i]) if k else logs[k, i]
    for k in range(experts):
        for i in range(rows):
            logs[k, i] = exp(logs[k, i] - top[i])


@compiled
def _set_odds(gate: Matrix, inputs: Matrix, odds: Matrix) -> None:
    """Each expert's weight at each row, relative to the row's largest."""
    multiply(gate, inputs, odds)
    exponentiate(odds)


@compiled
def _log_likelihood(work: Matrix, distance: float, sloped: bool, floor: float) -> float:
    """With the moved experts' logits shifted by ``distance``, times each row's shift if ``sloped``.

    Minus infinity may stand for any value below ``floor``. Otherwise each row's factor is left in ``work``.
    """
    total, same = 0.0, exp(distance)
    for start in range(0, work.shape[1], BATCH_ROWS):
        first, last, product = uint64(start), uint64(min(start + BATCH_ROWS, work.shape[1])), 1.0
        for i in range(first, last):
            work[FACTOR, i] = exp(distance * work[SHIFT, i]) if sloped else same
        for i in range(first, last):
            product *= _density(work, i)
        # No density is above 1, so a product in range has lost nothing, and one logarithm serves the batch.
        if not total + np.log(product + TINY) >= floor:
            return -np.inf
        if product > TINY:
            total += np.log(product)
        else:
            for i in range(first, last):
                total += log(_density(work, i) + TINY)
    return total


@inlined
def _density(work: Matrix, i: int) -> float:
    weighted = work[REST_DENSITY, i] + work[FACTOR, i] * work[MOVED_DENSITY, i]
    return weighted / (work[REST, i] + work[FACTOR, i] * work[MOVED, i])


@compiled
def _slice_sample(
    gate: Matrix,
    moved: NDArray,
    j: int,
    pivot: float,
    width: float,
    likelihood: float,
    priors: Priors,
    rng: np.random.Generator,
    work: Matrix,
) -> float:
    """Slice sample (Neal 2003) the moved experts' level, or their slope in input ``j`` about ``pivot``.

    Takes and returns the log likelihood. Each row's factor on their odds is left in ``work``.
    """
    # The log prior changes by linear * distance - quadratic * distance**2 - mass * expm1(rate * distance).
    rate, linear, quadratic, mass = -pivot if j else 1.0, 0.0, 0.0, 0.0
    precision = priors.gate_sds[j] ** -2 if j else 0.0
    for k in range(len(gate)):
        if moved[k]:
            linear += rate * priors.concentration[k] - precision * gate[k, j]
            quadratic += precision / 2
            mass += exp(gate[k, 0])
    low, level = -width * rng.random(), likelihood - rng.standard_exponential()
    high = low + width
    for _ in range(MOST_SHRINKS):
        distance = low + (high - low) * rng.random()
        floor = level - distance * (linear - quadratic * distance) + mass * (exp(rate * distance) - 1)
        value = _log_likelihood(work, distance, j > 0, floor) if floor < 0 else -np.inf
        if value > floor:
            for k in range(len(gate)):
                gate[k, 0] += moved[k] * distance * rate
                gate[k, j] += moved[k] * distance * (j > 0)
            return value
        low, high = (distance, high) if distance < 0 else (low, distance)
    return _log_likelihood(work, 0.0, j > 0, -np.inf)


@compiled
def _redraw_shared_part(gate: Matrix, priors: Priors, rng: np.random.Generator) -> None:
    """What all experts share changes no weight, so its conditional is its prior."""
    experts, size = gate.shape
    top, shape, total = -np.inf, 0.0, 0.0
    for k in range(experts):
        top, shape = max(top, gate[k, 0]), shape + priors.concentration[k]
    for k in range(experts):
        total += np.exp(gate[k, 0] - top)
    # The log of a gamma draw of a small shape, without underflow.
    shift = np.log(rng.standard_gamma(shape + 1) / total) + np.log(rng.random()) / shape - top
    for j in range(size):
        if j:
            shift = priors.gate_sds[j] / np.sqrt(experts) * rng.standard_normal()
            for k in range(experts):
                shift -= gate[k, j] / experts
        for k in range(experts):
            gate[k, j] += shift


@compiled
def move_gate(
    gate: Matrix, inputs: Matrix, densities: Matrix, priors: Priors, rng: np.random.Generator, odds: Matrix
) -> None:
    """Move each expert alone, then random groups, and leave ``odds`` in proportion to each row's weights.

    ``densities`` are (experts, rows), and at most 1.
    """
    (experts, rows), size = odds.shape, len(inputs)
    moved, work, likelihood = np.zeros(experts, np.bool_), np.zeros((len(WORK_LINES), rows)), 0.0
    _redraw_shared_part(gate, priors, rng)
    _set_odds(gate, inputs, odds)
    for move in range(experts + GROUP_MOVES):
        for k in range(experts):
            moved[k] = k == move if move < experts else rng.random() < 0.5
        _sum_odds(odds, densities, moved, work)
        if move == 0:
            likelihood = _log_likelihood(work, 0.0, size < 0, -np.inf)
        first = int(rng.random() * (size - 1))
        for turn in range(1 + min(size - 1, MOST_SLOPES)):
            j = 1 + (first + turn) % (size - 1) if turn else 0
            pivot = inputs[j, int(rng.random() * rows)]
            for i in range(rows if j else 0):
                work[SHIFT, i] = inputs[j, i] - pivot
            width = 3 * (priors.gate_sds[j] if j else 1 + 1 / priors.concentration[move % experts])
            likelihood = _slice_sample(gate, moved, j, pivot, width, likelihood, priors, rng, work)
            for line in (MOVED, MOVED_DENSITY):
                for i in range(rows):
                    work[line, i] *= work[FACTOR, i]
            for k in range(experts):
                for i in range(rows if moved[k] else 0):
                    odds[k, i] *= work[FACTOR, i]


@compiled
def _sum_odds(odds: Matrix, densities: Matrix, moved: NDArray, work: Matrix) -> None:
    experts, rows = odds.shape
    for line in range(SHIFT):
        for i in range(rows):
            work[line, i] = 0.0
    for k in range(experts):
        total, weighted = (MOVED, MOVED_DENSITY) if moved[k] else (REST, REST_DENSITY)
        for i in range(rows):
            work[total, i] += odds[k, i]
        for i in range(rows):
            work[weighted, i] += odds[k, i] * densities[k, i]
