"""One sweep over the gate, the rows' assignments, and each expert's noise, scales and curve."""

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from bmc_ppl.inference._core import Matrix, compiled, copy

from .arrays import Assignments, Priors, Rows, State
from .assignments import draw_assignments
from .crossover import cross_over
from .gate import exponentiate, move_gate
from .kalman import update_curve

NOISE_MOVES = 6
SCALE_STEP = 1.5
CROSSOVER_RATE = 0.25


@compiled
def _set_densities(rows: Rows, state: State, noise_floor: float, squares: Matrix, densities: Matrix) -> None:
    """Each expert's squared residual at each row, and its density there relative to the best expert's."""
    columns, values, coefficients = rows.columns, rows.values, state.coefficients
    (experts, count), last = densities.shape, uint64(columns.shape[1] - 1)
    for k in range(uint64(experts)):
        for i in range(uint64(count)):
            residual = values[i, last]
            for a in range(last):
                residual -= values[i, a] * coefficients[k, columns[i, a]]
            squares[k, i] = residual * residual
        noise = np.exp(state.log_sigma[k]) + noise_floor
        constant, slope = -np.log(noise), -0.5 / noise**2
        for i in range(count):
            densities[k, i] = constant + slope * squares[k, i]
    exponentiate(densities)


@compiled
def _move_noise(
    log_sigma: float, held: int, squares: float, priors: Priors, rng: np.random.Generator
) -> float:
    """Random-walk moves, given the sum of squared residuals on the rows that the expert holds."""
    step, current, proposal = 2.4 / np.sqrt(2 * held + priors.sigma_sd**-2), -np.inf, log_sigma
    for _ in range(1 + NOISE_MOVES):
        noise = np.exp(proposal) + priors.noise_floor
        standard = (proposal - priors.sigma_mu) / priors.sigma_sd
        value = -held * np.log(noise) - (squares / noise**2 + standard**2) / 2
        if value > current - rng.standard_exponential():
            log_sigma, current = proposal, value
        proposal = log_sigma + step * rng.standard_normal()
    return log_sigma


@compiled
def advance(
    rows: Rows, priors: Priors, state: State, sweeps: int, rng: np.random.Generator, draws: State
) -> NDArray:
    """Fill ``draws``, moving ``state`` by ``sweeps`` for each. Returns how many rows each expert held."""
    gate, coefficients, log_scales, log_sigma = state
    (experts, size), count = coefficients.shape, len(rows.values)
    labels, counts = np.zeros(count, np.int64), np.zeros((experts, size + 1), np.int64)
    sums, work = np.zeros((experts, size + 1, size + 1)), np.zeros((2, size + 1, size + 1))
    shape = experts, count
    squares, densities, odds = np.zeros(shape), np.zeros(shape), np.zeros(shape)
    assignments, evidence = Assignments(labels, sums, counts), np.zeros(experts)
    held = np.zeros((len(draws.gate), experts), np.int64)
    for i in range(count):
        labels[i] = -1
    for draw in range(len(held)):
        for _ in range(sweeps):
            _set_densities(rows, state, priors.noise_floor, squares, densities)
            move_gate(gate, rows.gate_inputs, densities, priors, rng, odds)
            draw_assignments(odds, densities, assignments, rows, rng)
            for k in range(experts):
                total = 0.0
                for i in range(count):
                    total += squares[k, i] * (labels[i] == k)
                log_sigma[k] = _move_noise(log_sigma[k], counts[k, 0], total, priors, rng)
                noise = np.exp(log_sigma[k]) + priors.noise_floor
                evidence[k] = update_curve(
                    sums[k], counts[k], noise, coefficients[k], log_scales[k], SCALE_STEP, priors, rng, work
                )
            if rng.random() < CROSSOVER_RATE:
                cross_over(state, assignments, odds, evidence, rows, priors, rng, work)
        copy(gate, draws.gate[draw])
        copy(coefficients, draws.coefficients[draw])
        copy(log_scales, draws.log_scales[draw])
        for k in range(experts):
            draws.log_sigma[draw, k], held[draw, k] = log_sigma[k], counts[k, 0]
    return held
