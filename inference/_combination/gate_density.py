"""The gate's posterior in a frame's coordinates, compiled. `frame` explains the coordinates."""

import math

import numpy as np
from numpy.typing import NDArray

from bmc_ppl.inference._core import Vector, compiled, copy, log

from .gate_likelihood import gate_likelihood
from .likelihood import dot
from .packing import part

CONCENTRATION, PRIOR_MEAN, PRIOR_SD, FREE, SCALE_SDS, SCALE_OF_LINE, LINE_SDS = np.arange(7)
SCALE_UNITS, AXES, INFORMATION, PULL, MIXING, COUPLING = np.arange(7, 13)


@compiled
def log_density(position: Vector, frame: Vector, rows: Vector) -> tuple[Vector]:
    """The log density, followed by its gradient."""
    table, scales, parameters, weights, mixed, work, total = place(position, frame)
    (members, lines), result = table.shape, np.zeros(1 + len(position))
    by_table, slopes, gradient = np.zeros((members, lines)), np.zeros(len(parameters)), result[1:]
    result[0] = total + gate_likelihood(rows, table, parameters, by_table, slopes, np.zeros((0, 0)))

    alpha = part(frame, CONCENTRATION)
    total_alpha = 0.0
    for j in range(members):
        total_alpha += alpha[j]
    for j in range(members):
        by_table[j, 0] += alpha[j] - total_alpha * weights[j]

    free, mean, prior_sd = part(frame, FREE), part(frame, PRIOR_MEAN), part(frame, PRIOR_SD)
    head = len(scales) - 1 + len(free)
    axes = part(frame, AXES).reshape(members - 1, members, lines)
    pulls = part(frame, PULL)
    sds, by_log_sd, by_effect = work[0], np.zeros(lines), np.empty(lines)
    for k in range(members - 1):
        own, root, standard, pull = work[1 + 3 * k], work[2 + 3 * k], work[3 + 3 * k], pulls[k * lines :]
        by_effect[:] = 0.0
        for j in range(members):
            for r in range(lines):
                by_effect[r] += axes[k, j, r] * by_table[j, r]
        by_effect[0] += standard[0]
        for r in range(lines):
            share, by_standard = root[r] ** 2, sds[r] * by_effect[r] - standard[r]
            moved = sds[r] * pull[r] * share * (2 * share - 1) - root[r] * (1 - share) * own[r]
            by_log_sd[r] += by_effect[r] * sds[r] * standard[r] + by_standard * moved - (1 - share)
            by_effect[r] = by_standard * root[r]
        for r in range(lines):
            gradient[head + r * (members - 1) + k] = by_effect[r]

    scale_of_line, by_log_scale = part(frame, SCALE_OF_LINE), np.zeros(len(scales))
    for r in range(lines):
        by_log_scale[int(scale_of_line[r])] += by_log_sd[r]
    for s in range(len(scales) - 1):
        by_scale = by_log_scale[s] / scales[s] - scales[s] / part(frame, SCALE_SDS)[s] ** 2
        sigmoid = 1 / (1 + math.exp(-mixed[s]))
        gradient[s] = by_scale * part(frame, SCALE_UNITS)[s] * sigmoid + 1 - sigmoid
    for k in range(len(free)):
        at = int(free[k])
        gradient[len(scales) - 1 + k] = slopes[at] - (parameters[at] - mean[at]) / prior_sd[at] ** 2
    _unmix_gradient(gradient, frame, mixed)
    return (result,)


@compiled
def place(position: Vector, frame: Vector) -> tuple[NDArray, Vector, Vector, Vector, Vector, NDArray, float]:
    """The (members, lines) table, the scales and then 1, the pool's parameters and the average row's weights.

    Then two arrays that the gradient needs, and the log prior in the frame's coordinates.
    """
    mixed, total = _mix(position, frame), 0.0
    alpha, units, scale_sds = part(frame, CONCENTRATION), part(frame, SCALE_UNITS), part(frame, SCALE_SDS)
    scales = np.zeros(len(units) + 1)
    scales[-1] = 1.0
    for s in range(len(units)):
        softplus = max(mixed[s], 0.0) + math.log1p(math.exp(-abs(mixed[s])))
        scales[s] = units[s] * softplus
        total += mixed[s] - softplus - (scales[s] / scale_sds[s]) ** 2 / 2

    free, mean, prior_sd = part(frame, FREE), part(frame, PRIOR_MEAN), part(frame, PRIOR_SD)
    parameters = np.zeros(len(mean))
    copy(mean, parameters)
    for k in range(len(free)):
        parameters[int(free[k])] += mixed[len(units) + k]
        total -= (mixed[len(units) + k] / prior_sd[int(free[k])]) ** 2 / 2

    line_sds, scale_of_line = part(frame, LINE_SDS), part(frame, SCALE_OF_LINE)
    members, lines, head = len(alpha), len(line_sds), len(units) + len(free)
    axes = part(frame, AXES).reshape(members - 1, members, lines)
    informations, pulls = part(frame, INFORMATION), part(frame, PULL)
    table, work = np.zeros((members, lines)), np.zeros((3 * members, lines))
    sds, effect = work[0], work[-1]
    for r in range(lines):
        sds[r] = line_sds[r] * scales[int(scale_of_line[r])]
    for k in range(members - 1):
        own, root, standard = work[1 + 3 * k], work[2 + 3 * k], work[3 + 3 * k]
        information, pull = informations[k * lines :], pulls[k * lines :]
        for r in range(lines):
            own[r] = mixed[head + r * (members - 1) + k]
        for r in range(lines):
            root[r] = 1 / math.sqrt(1 + information[r] * sds[r] ** 2)
        for r in range(lines):
            standard[r] = root[r] * (own[r] + root[r] * sds[r] * pull[r])
            effect[r] = sds[r] * standard[r]
        for r in range(lines):
            total += log(root[r]) - standard[r] ** 2 / 2
        # The intercept's prior is not normal.
        total += standard[0] ** 2 / 2
        for j in range(members):
            for r in range(lines):
                table[j, r] += axes[k, j, r] * effect[r]

    weights, highest, normaliser = np.zeros(members), -np.inf, 0.0
    for j in range(members):
        highest = max(highest, table[j, 0])
    for j in range(members):
        weights[j] = math.exp(table[j, 0] - highest)
        normaliser += weights[j]
    for j in range(members):
        weights[j] /= normaliser
        total += alpha[j] * (table[j, 0] - highest - math.log(normaliser))
    return table, scales, parameters, weights, mixed, work, total


@compiled
def _mix(position: Vector, frame: Vector) -> Vector:
    mixing, coupling, mixed = part(frame, MIXING), part(frame, COUPLING), np.zeros(len(position))
    size = round(math.sqrt(len(mixing)))
    coupled = mixed[size : size + len(coupling) // size]
    copy(position, mixed)
    for i in range(size):
        mixed[i] = value = dot(mixing[i * size :], position, size)
        line = coupling[i * len(coupled) :]
        for k in range(len(coupled)):
            coupled[k] -= line[k] * value
    return mixed


@compiled
def _unmix_gradient(gradient: Vector, frame: Vector, scratch: Vector) -> None:
    mixing, coupling = part(frame, MIXING), part(frame, COUPLING)
    size = round(math.sqrt(len(mixing)))
    coupled = len(coupling) // size
    for i in range(size):
        scratch[i] = gradient[i] - dot(coupling[i * coupled :], gradient[size:], coupled)
        gradient[i] = 0.0
    for i in range(size):
        line, value = mixing[i * size :], scratch[i]
        for k in range(size):
            gradient[k] += line[k] * value
