"""The No-U-Turn sampler (Hoffman and Gelman 2014, with Betancourt's multinomial choice of state).

nutpie cannot change the data in mid-chain, and PyMC's own NUTS spends most of its time in Python. This
one takes the log density as a function pointer, so it compiles once for all models.
"""

from collections.abc import Callable

import numpy as np
from numba import njit, types

from .jit import Matrix, Vector, copy
from .stats import ACCEPTANCE, DIVERGING, LP, STATS, STEPS

# (position, row counts, data) -> the log density followed by its gradient
type Density = Callable[[Vector, Vector, Vector], tuple[Vector]]

MAX_DEPTH = 10
MAX_ENERGY_ERROR = 1000.0
STEP_JITTER = 0.2
POOR_ACCEPTANCE = 0.6
POSITION, MOMENTUM, FORCE = range(3)

_vector, _matrix = types.float64[::1], types.float64[:, ::1]
DENSITY = types.UniTuple(_vector, 1)(_vector, _vector, _vector)

kernel = njit(nogil=True, cache=True, error_model="numpy")


@kernel
def _mixed(mixing: Matrix, vector: Vector, i: int) -> float:
    """Element ``i`` of ``mixing @ vector``, where an empty matrix stands for the identity."""
    if not len(mixing):
        return vector[i]
    total = 0.0
    for j in range(len(vector)):
        total += mixing[i, j] * vector[j]
    return total


@kernel
def _set_force(force: Vector, value: Vector, scale: Vector, mixing: Matrix, scratch: Vector) -> None:
    for i in range(len(force)):
        scratch[i] = scale[i] * value[i + 1]
    for i in range(len(force)):
        force[i] = _mixed(mixing, scratch, i)


@kernel
def _turning(first: Vector, last: Vector, sum_after: Vector, sum_before: Vector) -> bool:
    along_first = along_last = 0.0
    for i in range(len(first)):
        travelled = sum_after[i] - sum_before[i] - (first[i] + last[i]) / 2
        along_first += travelled * first[i]
        along_last += travelled * last[i]
    return along_first <= 0 or along_last <= 0


@kernel
def _transition(
    density: Density,
    counts: Vector,
    data: Vector,
    position: Vector,
    value: Vector,
    step_size: float,
    scale: Vector,
    mixing: Matrix,
    rng: np.random.Generator,
    work: Matrix,
) -> tuple[Vector, float, int, bool]:
    """Move ``position`` in place. Return its new value, the acceptance rate, the steps and any divergence."""
    size = len(position)
    total, zero, scratch, candidate = work[6], work[7], work[8], work[9]
    # For each size of subtree, its first momentum and the sum of all the momenta before it.
    firsts, sums = work[10 : 10 + MAX_DEPTH], work[10 + MAX_DEPTH :]
    energy = -value[0]
    _set_force(work[FORCE], value, scale, mixing, scratch)
    for i in range(size):
        total[i] = work[MOMENTUM, i] = work[3 + MOMENTUM, i] = rng.standard_normal()
        work[POSITION, i] = work[3 + POSITION, i] = position[i]
        work[3 + FORCE, i] = work[FORCE, i]
        energy += total[i] ** 2 / 2
    step_size *= 1 + STEP_JITTER * (2 * rng.random() - 1)
    log_weight, accepted, steps, candidate_value = 0.0, 0.0, 0, value
    for depth in range(MAX_DEPTH):
        end, step = (0, -step_size) if rng.random() < 0.5 else (3, step_size)
        q, p, force = work[end + POSITION], work[end + MOMENTUM], work[end + FORCE]
        new_log_weight = -np.inf
        for leaf in range(1 << depth):
            for i in range(size):
                p[i] += step / 2 * force[i]
            for i in range(size):
                q[i] += step * scale[i] * _mixed(mixing, p, i)
            leaf_value = density(q, counts, data)[0]
            _set_force(force, leaf_value, scale, mixing, scratch)
            gain = energy + leaf_value[0]
            for i in range(size):
                p[i] += step / 2 * force[i]
                gain -= p[i] ** 2 / 2
            steps += 1
            if not -MAX_ENERGY_ERROR < gain < np.inf:
                return value, accepted / steps, steps, True
            accepted += np.exp(min(gain, 0.0))
            new_log_weight = np.logaddexp(new_log_weight, gain)
            if rng.random() < np.exp(gain - new_log_weight):
                copy(q, candidate)
                candidate_value = leaf_value
            for level in range(depth):
                if leaf % (2 << level) == 0:
                    copy(p, firsts[level])
                    copy(total, sums[level])
            for i in range(size):
                total[i] += p[i]
            for level in range(depth):
                if (leaf + 1) % (2 << level) == 0 and _turning(firsts[level], p, total, sums[level]):
                    return value, accepted / steps, steps, False
        if rng.random() < np.exp(new_log_weight - log_weight):
            copy(candidate, position)
            value = candidate_value
        log_weight = np.logaddexp(log_weight, new_log_weight)
        if _turning(work[MOMENTUM], work[3 + MOMENTUM], total, zero):
            break
    return value, accepted / steps, steps, False


@njit(
    types.UniTuple(_matrix, 3)(
        types.FunctionType(DENSITY),
        *(_matrix, _vector, _vector, _vector, types.int64, types.int64),
        *(types.float64, _vector, _matrix, types.npy_rng),
    ),
    nogil=True,
    cache=True,
    error_model="numpy",
)
def advance(
    density: Density,
    counts: Matrix,
    data: Vector,
    position: Vector,
    fallback: Vector,
    draws: int,
    cycles: int,
    step_size: float,
    scale: Vector,
    mixing: Matrix,
    rng: np.random.Generator,
) -> tuple[Matrix, Matrix, Matrix]:
    """For each draw, take the next row of ``counts`` and move ``position`` by ``cycles`` transitions.

    The metric's square root is ``scale[:, None] * mixing``, with ``mixing`` symmetric. A resample that
    rules out the position restarts from ``fallback``. Returns each draw's position, gradient and ``STATS``.

    Among several resamples, some are too narrow for the step size. There it shrinks after each poor
    transition in the first half of a draw's cycles, and is fixed for the rest.
    """
    size = len(position)
    positions, gradients = np.zeros((draws, size)), np.zeros((draws, size))
    stats, work = np.zeros((draws, len(STATS))), np.zeros((10 + 2 * MAX_DEPTH, size))
    value = position
    for draw in range(draws):
        resample = counts[draw % len(counts)]
        if draw == 0 or len(counts) > 1:
            value = density(position, resample, data)[0]
        if not np.isfinite(value[0]):
            copy(fallback, position)
            value = density(position, resample, data)[0]
        stat, step = stats[draw], step_size
        for cycle in range(cycles):
            value, accepted, steps, diverged = _transition(
                density, resample, data, position, value, step, scale, mixing, rng, work
            )
            # A divergence alone is no sign: at the edge of the support, steps of any size end in one.
            if len(counts) > 1 and cycle < cycles // 2 and accepted < POOR_ACCEPTANCE:
                step *= 0.5 if diverged else 0.8
            stat[LP], stat[ACCEPTANCE], stat[DIVERGING] = value[0], accepted, diverged
            stat[STEPS] += steps
        copy(position, positions[draw])
        copy(value[1:], gradients[draw])
    return positions, gradients, stats
