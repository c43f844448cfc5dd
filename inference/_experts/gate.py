"""Move the gate, with the rows' assignments summed out.

An expert's part of the posterior is a thin ridge while it holds many rows and the whole prior while it holds
none, and experts trade places. No metric learnt in tuning fits both, so these moves are slice samples. Each
shifts the logits of some experts together, by a constant or by a slope about one of the rows.

The Dirichlet weights are normalised gamma variables, and the zero-sum effects centred normal ones. The moves
work on those, whose priors are independent.
"""

import numpy as np
from numpy.typing import NDArray

from bmc_ppl.inference._core import Matrix, Vector, compiled, exp, log

from .arrays import Priors

# Sums over the moved experts and over the rest, of odds and of odds times densities; and each row's shift.
MOVED, MOVED_DENSITY, REST, REST_DENSITY, SHIFT = WORK_LINES = tuple(range(5))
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
def _combine(effects: Vector, inputs: Matrix, logits: Vector) -> None:
    for i in range(len(logits)):
        logits[i] = effects[0]
    for j in range(1, len(inputs)):
        effect = effects[j]
        for i in range(len(logits) if effect else 0):
            logits[i] += effect * inputs[j, i]


@compiled
def set_odds(gate: Matrix, inputs: Matrix, odds: Matrix) -> None:
    """Each expert's weight at each row, relative to the row's largest."""
    for k in range(len(gate)):
        _combine(gate[k], inputs, odds[k])
    exponentiate(odds)


@compiled
def _log_posterior(
    gate: Matrix, moved: NDArray, direction: Vector, distance: float, priors: Priors, work: Matrix
) -> float:
    total = 0.0
    for i in range(work.shape[1]):
        factor = exp(distance * work[SHIFT, i])
        fit = work[REST_DENSITY, i] + factor * work[MOVED_DENSITY, i]
        total += log(fit / (work[REST, i] + factor * work[MOVED, i]) + TINY)
    for k in range(len(gate)):
        if moved[k]:
            level = gate[k, 0] + distance * direction[0]
            total += priors.concentration[k] * level - np.exp(level)
            for j in range(1, len(direction)):
                total -= ((gate[k, j] + distance * direction[j]) / priors.gate_sds[j]) ** 2 / 2
    return total


@compiled
def _slice_sample(
    gate: Matrix,
    moved: NDArray,
    direction: Vector,
    width: float,
    priors: Priors,
    rng: np.random.Generator,
    work: Matrix,
) -> None:
    """One slice sample (Neal 2003) of the moved experts along ``direction``, which keeps ``work`` current."""
    low, distance, level = -width * rng.random(), 0.0, 0.0
    high = low + width
    for attempt in range(MOST_SHRINKS):
        value = _log_posterior(gate, moved, direction, distance, priors, work)
        if attempt == 0:
            level = value + np.log(rng.random())
        elif value > level:
            break
        else:
            low, high = (distance, high) if distance < 0 else (low, distance)
        distance = low + (high - low) * rng.random()
    else:
        return
    for k in range(len(gate)):
        for j in range(len(direction)):
            gate[k, j] += moved[k] * distance * direction[j]
    for i in range(work.shape[1]):
        factor = exp(distance * work[SHIFT, i])
        work[MOVED, i] *= factor
        work[MOVED_DENSITY, i] *= factor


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
    """Move each expert alone, then random groups. ``densities`` are (experts, rows), and at most 1."""
    (experts, rows), size = odds.shape, len(inputs)
    moved, direction, work = np.zeros(experts, np.bool_), np.zeros(size), np.zeros((len(WORK_LINES), rows))
    _redraw_shared_part(gate, priors, rng)
    for move in range(experts + GROUP_MOVES):
        set_odds(gate, inputs, odds)
        for line in range(SHIFT):
            for i in range(rows):
                work[line, i] = 0.0
        for k in range(experts):
            moved[k] = k == move if move < experts else rng.random() < 0.5
            total, total_density = (
                (work[MOVED], work[MOVED_DENSITY]) if moved[k] else (work[REST], work[REST_DENSITY])
            )
            for i in range(rows):
                total[i] += odds[k, i]
                total_density[i] += odds[k, i] * densities[k, i]
        first = int(rng.random() * (size - 1))
        for turn in range(1 + min(size - 1, MOST_SLOPES)):
            j = 1 + (first + turn) % (size - 1) if turn else 0
            direction[0] = -inputs[j, int(rng.random() * rows)]
            direction[j] = 1.0
            width = 3 * (priors.gate_sds[j] if j else 1 + 1 / priors.concentration[move % experts])
            _combine(direction, inputs, work[SHIFT])
            _slice_sample(gate, moved, direction, width, priors, rng, work)
            direction[j] = 0.0
    set_odds(gate, inputs, odds)
