"""An expert's Kalman update in information form, which moves the grids' prior scales on its way.

The posterior precision of the coefficients is factorised as ``U' D U``, with ``U`` unit upper triangular. A
factor is one array: ``D`` on its diagonal, ``U`` above it, and in one more column ``U @ posterior mean``.
When the factorisation reaches a grid, it has integrated out the earlier ones. So a move of that grid's scale,
given only the later grids' weights, costs a factorisation of the grid's own block and no more.

The BCMAC's own update is called from Python, and an expert's takes microseconds, so it is compiled here.
"""

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from bmc_ppl.inference._core import Matrix, Vector, compiled

from .arrays import Priors


@compiled
def _eliminate(factor: Matrix, row: int, first: int, last: int, width: int) -> None:
    """Integrate the finished coefficients from ``first`` up to ``last`` out of a later ``row``."""
    i = uint64(row)
    for start in range(first, last - 3, 4):
        a, b, c, d = uint64(start), uint64(start + 1), uint64(start + 2), uint64(start + 3)
        p, q = factor[a, i] * factor[a, a], factor[b, i] * factor[b, b]
        r, s = factor[c, i] * factor[c, c], factor[d, i] * factor[d, d]
        if p != 0 or q != 0 or r != 0 or s != 0:
            for j in range(i, uint64(width)):
                factor[i, j] -= p * factor[a, j] + q * factor[b, j] + r * factor[c, j] + s * factor[d, j]
    for a in range(uint64(last - (last - first) % 4), uint64(last)):
        p = factor[a, i] * factor[a, a]
        for j in range(i, uint64(width)):
            factor[i, j] -= p * factor[a, j]


@compiled
def _finish(factor: Matrix, first: int, last: int, width: int, precision: float) -> float:
    """Factorise a block under one prior ``precision``, and return the block's part of the log evidence."""
    total, determinant = 0.0, 1.0
    for row in range(first, last):
        _eliminate(factor, row, first, row, width)
        # The data's part cannot be negative, but for rounding.
        pivot = factor[row, row] = max(factor[row, row], 0.0) + precision
        inverse = 1 / pivot
        for j in range(uint64(row + 1), uint64(width)):
            factor[uint64(row), j] *= inverse
        total += pivot * factor[row, width - 1] ** 2
        determinant *= pivot / precision
        if determinant > 1e150:
            total, determinant = total - np.log(determinant), 1.0
    return (total - np.log(determinant)) / 2


@compiled
def _given_later(factor: Matrix, row: int, later: int, size: int, known: Vector) -> float:
    """The row's last column, less the part of the coefficients from ``later`` on."""
    total = factor[row, size]
    for j in range(uint64(later), uint64(size)):
        total -= factor[uint64(row), j] * known[j]
    return total


@compiled
def update_curve(
    sums: Matrix,
    counts: NDArray,
    noise: float,
    coefficients: Vector,
    log_scales: Vector,
    scale_step: float,
    priors: Priors,
    rng: np.random.Generator,
    work: NDArray,
) -> float:
    """Move the scales, unless ``scale_step`` is 0, and then draw the coefficients exactly.

    Returns the log evidence of the expert's rows at the new scales, up to a constant for each row. Columns
    that its rows do not touch keep their prior, and are left out of the factor.
    """
    factor, block, starts = work[0], work[1], priors.grid_starts
    columns, known, size = np.zeros(len(sums), np.uint32), np.zeros(len(sums)), np.int64(0)
    before = np.zeros(len(sums), np.int64)
    for column in range(len(coefficients)):
        if counts[column]:
            columns[size], known[size] = column, coefficients[column]
            size += 1
        before[column + 1] = size
    columns[size], precision = len(coefficients), 1 / noise**2
    for i in range(uint64(size + 1)):
        for j in range(i, uint64(size + 1)):
            factor[i, j] = sums[columns[i], columns[j]] * precision

    evidence = -counts[0] * np.log(noise) - factor[size, size] / 2
    evidence += _finish(factor, before[0], before[starts[0]], size + 1, priors.line_sd**-2)
    for grid in range(len(log_scales)):
        first, last, centre = before[starts[grid]], before[starts[grid + 1]], priors.scale_mu[grid]
        for row in range(first, last):
            _eliminate(factor, row, before[0], first, size + 1)
        if scale_step and first == last:
            log_scales[grid] = centre + priors.scale_sd * rng.standard_normal()
        elif scale_step:
            proposal, gain, count = log_scales[grid] + scale_step * rng.standard_normal(), 0.0, last - first
            for log_scale, sign in ((proposal, 1), (log_scales[grid], -1)):
                for i in range(count):
                    for j in range(uint64(i), uint64(count)):
                        block[uint64(i), j] = factor[uint64(first + i), uint64(first) + j]
                    block[i, count] = _given_later(factor, first + i, last, size, known)
                gain += sign * _finish(block, before[0], count, count + 1, np.exp(-2 * log_scale))
                gain -= sign * ((log_scale - centre) / priors.scale_sd) ** 2 / 2
            if gain > np.log(rng.random()):
                log_scales[grid] = proposal
        evidence += _finish(factor, first, last, size + 1, np.exp(-2 * log_scales[grid]))

    grid, sd = -1, priors.line_sd
    for column in range(len(coefficients)):
        while column == starts[grid + 1]:
            grid += 1
            sd = np.exp(log_scales[grid])
        coefficients[column] = rng.standard_normal() * (1.0 if counts[column] else sd)
    for i in range(size - 1, -1, -1):
        deviation = coefficients[columns[i]] / np.sqrt(factor[i, i])
        coefficients[columns[i]] = known[i] = _given_later(factor, i, i + 1, size, known) + deviation
    return evidence
