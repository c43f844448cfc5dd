"""The gate's posterior in the coordinates that `gate_coordinates` explains, compiled."""

import math

import numpy as np
from numpy.typing import NDArray

from bmc_ppl.inference._core import Vector, compiled, log

from .gate_likelihood import gate_likelihood
from .packing import part

CONCENTRATION, PRIOR_MEAN, PRIOR_SD, FREE, SCALE_SDS, BOUNDS, EFFECT_SDS, SCALE_OF_EFFECT = np.arange(8)
SCALE_UNITS, MIXING, COUPLING, INFORMATION, LINEAR_TERM, ROTATION, AXES = np.arange(8, 15)


@compiled
def log_density(position: Vector, packed: Vector, rows: Vector) -> Vector:
    """The log density, followed by its gradient."""
    table, scales, parameters, total, (mixed, by_table, by_log_scale, by_standard, by_log_sd) = place(
        position, packed
    )
    members, lines = table.shape
    result, slopes = np.zeros(1 + len(position)), np.zeros(len(parameters))
    result[0] = total + gate_likelihood(rows, table, parameters, by_table, slopes, np.zeros((0, 0)))

    free, mean, prior_sd = part(packed, FREE), part(packed, PRIOR_MEAN), part(packed, PRIOR_SD)
    gradient, head = result[1:], len(scales) - 1 + len(free)
    axes, by_effect, along = (
        part(packed, AXES).reshape(members - 1, members, lines),
        gradient[head:],
        np.zeros(lines),
    )
    for k in range(members - 1):
        along[:] = 0.0
        for j in range(members):
            for line in range(lines):
                along[line] += axes[k, j, line] * by_table[j, line]
        for line in range(lines):
            by_effect[np.uint64(line * (members - 1) + k)] = along[line]
    _multiply_transposed(part(packed, ROTATION), by_effect)

    bounds, scale_of = part(packed, BOUNDS), part(packed, SCALE_OF_EFFECT)
    for effect in range(len(scale_of)):
        start, end = int(bounds[effect]) * (members - 1), int(bounds[effect + 1]) * (members - 1)
        by_log_scale[int(scale_of[effect])] += _dot(by_effect[start:], by_log_sd[start:], end - start)
    for i in range(len(by_effect)):
        by_effect[i] *= by_standard[i]
    for s in range(len(scales) - 1):
        sigmoid = 1 / (1 + math.exp(-mixed[s]))
        gradient[s] = by_log_scale[s] / scales[s] * part(packed, SCALE_UNITS)[s] * sigmoid + 1 - sigmoid
    for k in range(len(free)):
        at = int(free[k])
        gradient[len(scales) - 1 + k] = slopes[at] - (parameters[at] - mean[at]) / prior_sd[at] ** 2

    size, coupling = _order(part(packed, MIXING)), part(packed, COUPLING)
    coupled = len(coupling) // size
    for i in range(size):
        gradient[i] -= _dot(coupling[i * coupled :], gradient[size:], coupled)
    _multiply_transposed(part(packed, MIXING), gradient)
    return result


@compiled
def place(position: Vector, packed: Vector) -> tuple[NDArray, Vector, Vector, float, tuple]:
    """The (members, lines) table, the scales and then 1, the pool's parameters, and their log prior.

    Last comes what the gradient needs: the mixed position, the prior's derivatives by the table and by the
    log scales, and each effect's derivatives by its standard normal and by its log sd.
    """
    mixed, total = position.copy(), 0.0
    _multiply(part(packed, MIXING), mixed)
    size, coupling = _order(part(packed, MIXING)), part(packed, COUPLING)
    coupled = mixed[size : size + len(coupling) // size]
    for i in range(size):
        _add(-mixed[i], coupling[i * len(coupled) :], coupled)

    alpha, units, scale_sds = part(packed, CONCENTRATION), part(packed, SCALE_UNITS), part(packed, SCALE_SDS)
    scales, by_log_scale = np.zeros(len(units) + 1), np.zeros(len(units) + 1)
    scales[-1] = 1.0
    for s in range(len(units)):
        softplus = max(mixed[s], 0.0) + math.log1p(math.exp(-abs(mixed[s])))
        scales[s] = units[s] * softplus
        by_log_scale[s] = -((scales[s] / scale_sds[s]) ** 2)
        total += mixed[s] - softplus + by_log_scale[s] / 2

    free, parameters, prior_sd = part(packed, FREE), part(packed, PRIOR_MEAN).copy(), part(packed, PRIOR_SD)
    for k in range(len(free)):
        parameters[int(free[k])] += mixed[len(units) + k]
        total -= (mixed[len(units) + k] / prior_sd[int(free[k])]) ** 2 / 2

    bounds, sds, scale_of = part(packed, BOUNDS), part(packed, EFFECT_SDS), part(packed, SCALE_OF_EFFECT)
    members, lines, effects = len(alpha), int(bounds[-1]), mixed[len(units) + len(free) :]
    information, linear_term = part(packed, INFORMATION), part(packed, LINEAR_TERM)
    by_standard, by_log_sd = np.zeros(len(effects)), np.zeros(len(effects))
    for effect in range(len(sds)):
        sd, log_volume, data_share = sds[effect] * scales[int(scale_of[effect])], 0.0, 0.0
        for i in range(
            np.uint64(bounds[effect] * (members - 1)), np.uint64(bounds[effect + 1] * (members - 1))
        ):
            share = 1 / (1 + information[i] * sd * sd)
            by_standard[i] = spread = sd * math.sqrt(share)
            by_log_sd[i] = share * spread * (effects[i] + 2 * spread * linear_term[i])
            effects[i] = spread * (effects[i] + spread * linear_term[i])
            log_volume += log(share) / 2
            data_share += 1 - share
        total += log_volume
        by_log_scale[int(scale_of[effect])] -= data_share

    _multiply(part(packed, ROTATION), effects)
    axes, along = part(packed, AXES).reshape(members - 1, members, lines), np.zeros(lines)
    table, by_table = np.zeros((members, lines)), np.zeros((members, lines))
    for k in range(members - 1):
        for line in range(lines):
            along[line] = effects[np.uint64(line * (members - 1) + k)]
        for j in range(members):
            for line in range(lines):
                table[j, line] += axes[k, j, line] * along[line]

    for effect in range(1, len(sds)):
        precision, start, end = (
            (sds[effect] * scales[int(scale_of[effect])]) ** -2,
            int(bounds[effect]),
            int(bounds[effect + 1]),
        )
        for j in range(members):
            values = table[j, start:end]
            square = precision * _dot(values, values, len(values))
            _add(-precision, values, by_table[j, start:end])
            total -= square / 2
            by_log_scale[int(scale_of[effect])] += square
    total += _dirichlet(alpha, table, by_table)
    return table, scales, parameters, total, (mixed, by_table, by_log_scale, by_standard, by_log_sd)


@compiled
def _dirichlet(concentration: Vector, table: NDArray, by_table: NDArray) -> float:
    """The log prior of the table's first line. Writes its derivatives."""
    highest, normaliser, whole, total = -np.inf, 0.0, 0.0, 0.0
    for j in range(len(table)):
        highest = max(highest, table[j, 0])
        whole += concentration[j]
    for j in range(len(table)):
        by_table[j, 0] = math.exp(table[j, 0] - highest)
        normaliser += by_table[j, 0]
    for j in range(len(table)):
        by_table[j, 0] = concentration[j] - whole * by_table[j, 0] / normaliser
        total += concentration[j] * (table[j, 0] - highest)
    return total - whole * math.log(normaliser)


@compiled
def _order(square: Vector) -> int:
    return int(math.sqrt(len(square)) + 0.5)


@compiled
def _dot(first: Vector, second: Vector, length: int) -> float:
    total = 0.0
    for i in range(length):
        total += first[i] * second[i]
    return total


@compiled
def _add(factor: float, values: Vector, total: Vector) -> None:
    for i in range(len(total)):
        total[i] += factor * values[i]


@compiled
def _multiply(square: Vector, vector: Vector) -> None:
    """Multiply the start of the vector, in place, by a flattened square matrix."""
    old = vector[: _order(square)].copy()
    for i in range(len(old)):
        vector[i] = _dot(square[i * len(old) :], old, len(old))


@compiled
def _multiply_transposed(square: Vector, vector: Vector) -> None:
    start = vector[: _order(square)]
    old = start.copy()
    start[:] = 0.0
    for i in range(len(old)):
        _add(old[i], square[i * len(old) :], start)
