"""Each pool's log likelihood and derivatives on a batch of rows, for fixed and varying weights alike.

Every pool is a function of a few weighted sums a row. Its function returns the batch's log likelihood
and, if asked, overwrites the sums with their derivatives and adds to the parameters' gradient.
"""

import math

import numpy as np
from numpy.typing import NDArray

from bmc_ppl.inference._core import compiled, exp, inlined, log
from bmc_ppl.models._combination import (
    NOISE_FLOOR,
    DensityPool,
    GeometricPool,
    LinearPool,
    NormalPool,
    QuantilePool,
    SharpenedPool,
    StudentPool,
)

from .quantile_pool import pinball

LINEAR, SHARPENED, GEOMETRIC, NORMAL, STUDENT, QUANTILES = range(6)
# NUTS samples any pool that is not here.
CODES = {
    DensityPool: LINEAR,
    LinearPool: LINEAR,
    SharpenedPool: SHARPENED,
    GeometricPool: GEOMETRIC,
    NormalPool: NORMAL,
    StudentPool: STUDENT,
    QuantilePool: QUANTILES,
}


@compiled
def batch_likelihood(
    pool: int | None,
    options: tuple[bool, bool, bool],
    sums: NDArray,
    y: NDArray,
    counts: NDArray,
    parameters: NDArray,
    slopes: NDArray,
    scratch: NDArray,
) -> float:
    """The log likelihood of a batch's rows, from their weighted ``sums``. A new pool is added here.

    ``pool`` is its code. None also means the linear pool, and then Numba does not compile the others.
    ``options`` say whether the last sum is the rows' total weight, which divides the others; whether all
    ``counts`` are 1; and whether derivatives are wanted. Those overwrite the sums, and add to the
    parameters' ``slopes``. ``scratch`` has three lines for each sum.
    """
    divided, unit_weights, wanted = options
    outputs, rows = len(sums) - divided, len(y)
    totals, means, work = sums[-1], scratch[:outputs], scratch[outputs * divided :]
    if divided:
        for i in range(rows):
            totals[i] = 1 / totals[i]
        for k in range(outputs):
            line, mean = sums[k], means[k]
            for i in range(rows):
                mean[i] = line[i] = line[i] * totals[i]

    if pool is None or pool == LINEAR:
        total = _linear(sums[0], counts, unit_weights, wanted)
    elif pool in (SHARPENED, GEOMETRIC):
        total = _softmax(sums[:outputs], y, counts, pool == SHARPENED, unit_weights, parameters, slopes, work)
    elif pool == QUANTILES:
        total = pinball(sums[:outputs], counts, parameters, slopes, work)
    else:
        total = _noise(sums[0], y, counts, pool == STUDENT, parameters, slopes, work)

    if divided and wanted:
        for k in range(outputs):
            line = sums[k]
            for i in range(rows):
                line[i] *= totals[i]
        totals[:] = 0.0
        for k in range(outputs):
            line, mean = sums[k], means[k]
            for i in range(rows):
                totals[i] -= line[i] * mean[i]
    return total


@compiled
def _sum_of_logs(values: NDArray, counts: NDArray, unit_weights: bool) -> float:
    """Values must be all at most 1, or all at least 1, so that a product in range has lost nothing."""
    total = 0.0
    for start in range(0, len(counts), 64):
        group, weights = values[start : start + 64], counts[start : start + 64]
        product = 1.0
        for i in range(len(weights)):
            product *= group[i]
        if unit_weights and 1e-300 < product < 1e300:
            total += math.log(product)
        else:
            for i in range(len(weights)):
                total += weights[i] * log(group[i])
    return total


@compiled
def _linear(density: NDArray, counts: NDArray, unit_weights: bool, wanted: bool) -> float:
    total = _sum_of_logs(density, counts, unit_weights)
    if wanted:
        for i in range(len(counts)):
            density[i] = counts[i] / density[i]
    return total


@compiled
def _softmax(
    means: NDArray,
    y: NDArray,
    counts: NDArray,
    sharpened: bool,
    unit_weights: bool,
    parameters: NDArray,
    slopes: NDArray,
    scratch: NDArray,
) -> float:
    """Parameters: the log sharpness, then an offset for each class."""
    classes, rows = len(means), len(y)
    sharpness = math.exp(parameters[0])
    logits, odds = scratch[:classes], scratch[classes:]
    largest, normaliser = np.full(rows, -np.inf), np.zeros(rows)
    for k in range(classes):
        mean, logit, offset = means[k], logits[k], parameters[1 + k]
        for i in range(rows):
            logit[i] = sharpness * (log(mean[i]) if sharpened else mean[i]) + offset
        for i in range(rows):
            largest[i] = max(largest[i], logit[i])
    for k in range(classes):
        logit, odd = logits[k], odds[k]
        for i in range(rows):
            odd[i] = exp(logit[i] - largest[i])
        for i in range(rows):
            normaliser[i] += odd[i]
    total = -_sum_of_logs(normaliser, counts, unit_weights)
    for i in range(rows):
        total += counts[i] * (logits[int(y[i]), i] - largest[i])
    if len(slopes):
        for k in range(classes):
            for i in range(rows):
                residual = counts[i] * ((y[i] == k) - odds[k, i] / normaliser[i])
                slopes[0] += residual * (logits[k, i] - parameters[1 + k])
                slopes[1 + k] += residual
                means[k, i] = residual * sharpness / (means[k, i] if sharpened else 1.0)
    return total


@compiled
def _noise(
    errors: NDArray,
    y: NDArray,
    counts: NDArray,
    student: bool,
    parameters: NDArray,
    slopes: NDArray,
    scratch: NDArray,
) -> float:
    """Parameters: log sigma, three of the trend, the centre and spread, the log slope, and perhaps log nu."""
    log_sigma, first, second, third = parameters[0], parameters[1], parameters[2], parameters[3]
    centre, spread, extra_slope = parameters[4], parameters[5], math.expm1(parameters[6])
    nu = math.exp(parameters[7]) if student else 1.0
    log_sigma -= math.log(1 + 1 / nu) if student else 0.0
    constant = _student_constant(nu) if student else -0.5 * math.log(2 * math.pi)
    constant_slope = (_student_constant(nu * 1.0001) - _student_constant(nu / 1.0001)) / (
        2 * math.log(1.0001)
    )
    rows = len(y)
    levels, scales, penalties, total = scratch[0], scratch[1], scratch[2], 0.0
    for i in range(rows):
        errors[i] += extra_slope * (y[i] - centre + errors[i])
    if first == second == third == 0 and not len(slopes):
        scale = math.exp(log_sigma) + NOISE_FLOOR * spread
        constant, precision = constant - math.log(scale), scale**-2
        for i in range(rows):
            total += counts[i] * (constant - _penalty(errors[i] ** 2 * precision, student, nu) / 2)
        return total

    for i in range(rows):
        standard = (y[i] - centre + errors[i]) / spread
        levels[i] = standard / math.sqrt(1 + standard * standard)
    for i in range(rows):
        level = levels[i]
        scales[i] = exp(log_sigma + level * (first + level * (second + level * third))) + NOISE_FLOOR * spread
    for i in range(rows):
        penalties[i] = _penalty((errors[i] / scales[i]) ** 2, student, nu)
    for i in range(rows):
        total += counts[i] * (constant - log(scales[i]) - penalties[i] / 2)

    for i in range(rows if len(slopes) else 0):
        level, precision = levels[i], scales[i] ** -2
        square = errors[i] ** 2 * precision
        weight = (nu + 1) / (nu + square) if student else 1.0
        by_scale = counts[i] * (weight * square - 1) * (1 - NOISE_FLOOR * spread / scales[i])
        if student:
            by_nu = constant_slope + (weight * square - nu / (nu + 1) * penalties[i]) / 2
            slopes[7] += counts[i] * by_nu + by_scale / (nu + 1)
        for power in range(4):
            slopes[power] += by_scale * level**power
        scale_by_mean = (first + level * (2 * second + 3 * level * third)) * (1 - level**2) ** 1.5 / spread
        by_mean = by_scale * scale_by_mean - counts[i] * weight * errors[i] * precision
        slopes[6] += by_mean * (y[i] - centre + errors[i])
        errors[i] = by_mean * (1 + extra_slope)
    return total


@inlined
def _penalty(square: float, student: bool, nu: float) -> float:
    return (nu + 1) * log(1 + square / nu) if student else square


@compiled
def _student_constant(nu: float) -> float:
    return math.lgamma((nu + 1) / 2) - math.lgamma(nu / 2) - 0.5 * math.log(nu * math.pi)
