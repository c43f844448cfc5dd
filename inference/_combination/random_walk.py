"""A random-walk proposal on the simplex, which frees a chain from a tail heavier than the surrogate's."""

import math

import numpy as np
from numpy.typing import NDArray

from bmc_ppl.inference._core import compiled

SMALLEST_WEIGHT = 1e-300


@compiled
def propose_random_walk(
    concentration: NDArray, centre: NDArray, weights: NDArray, z: NDArray, rng: np.random.Generator
) -> float:
    """Stretch the distance from the centre, in log weights and z, or shift one log weight.

    A chain sticks where one weight is far above its centre, so such a weight is the likeliest to be shifted.
    Returns the log of the Dirichlet's ratio times the move's Jacobian and its odds of being undone.
    """
    unknowns, radial = len(weights) - 1 + len(z), rng.random() < 0.5
    log_stretch = 1.5 * rng.standard_normal() / math.sqrt(1 + unknowns) if radial else 0.0
    shift, shifted, left = 0.0 if radial else 1.5 * rng.standard_normal(), 0, rng.random()
    whole = _total_excess(centre, weights)
    while shifted < len(weights) - 1 and (left := left - _excess(centre, weights, shifted) / whole) > 0:
        shifted += 1
    log_ratio = unknowns * log_stretch if radial else math.log(whole / _excess(centre, weights, shifted))
    total, stretch = 0.0, math.exp(log_stretch)
    for j in range(len(weights)):
        log_ratio -= concentration[j] * math.log(weights[j])
        weights[j] = centre[j] * math.exp(stretch * math.log(weights[j] / centre[j]) + shift * (j == shifted))
        total += weights[j]
    for j in range(len(weights)):
        weights[j] /= total
        log_ratio += concentration[j] * math.log(weights[j]) if weights[j] >= SMALLEST_WEIGHT else -np.inf
    for k in range(len(z)):
        z[k] *= stretch
    if not radial:
        log_ratio += math.log(_excess(centre, weights, shifted) / _total_excess(centre, weights))
    return log_ratio


@compiled
def _excess(centre: NDArray, weights: NDArray, j: int) -> float:
    return 1 + (weights[j] / centre[j]) ** 3


@compiled
def _total_excess(centre: NDArray, weights: NDArray) -> float:
    total = 0.0
    for j in range(len(weights)):
        total += _excess(centre, weights, j)
    return total
