"""Exact draws on the simplex for about one pass over the rows each.

A round makes many cheap moves that are reversible for the surrogate posterior, then accepts or
rejects their end point by how far the surrogate is from the true likelihood: the surrogate
transition method (Liu, Monte Carlo Strategies in Scientific Computing). The Dirichlet prior
is exact in both. Each move is a slice-sampling step, so there is no step size to tune.

A chain would stick where the true tails are heavier than the surrogate's, so some rounds also
have one random-walk Metropolis move on the true density.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bmc_ppl.inference._core import compiled, copy

from .likelihood import Design, log_likelihood_above
from .random_walk import SMALLEST_WEIGHT, propose_random_walk
from .surrogate import Prior, Surrogate

WINDOW = 8.0
SHRINKS = 16


class Settings(NamedTuple):
    moves: int  # in a round
    rounds: int  # in a draw
    random_walk_share: float  # of rounds that have a random-walk move


@compiled
def advance(
    design: Design,
    prior: Prior,
    surrogate: Surrogate,
    settings: Settings,
    position: NDArray,
    z: NDArray,
    likelihood: float,
    draws: int,
    rng: np.random.Generator,
) -> tuple[NDArray, NDArray, NDArray]:
    """Update ``position`` and its ``z`` in place. Returns each draw's position, likelihood and acceptance."""
    members = len(surrogate.centre)
    positions, likelihoods, acceptance = np.empty((draws, len(position))), np.empty(draws), np.zeros(draws)
    proposal, proposed_z, slope, no_gradient = position.copy(), z.copy(), np.empty(members), np.empty(0)
    for draw in range(draws):
        for _ in range(settings.rounds):
            # To keep the kernel reversible, the two moves come in random order.
            walk_turn = int(rng.random() * 2 / settings.random_walk_share)
            for turn in range(2 if walk_turn < 2 else 1):
                copy(position, proposal)
                copy(z, proposed_z)
                weights = proposal[:members]
                if turn == walk_turn:
                    log_ratio = propose_random_walk(
                        prior.concentration, surrogate.centre, weights, proposed_z, rng
                    )
                else:
                    log_ratio = _surrogate_density(surrogate, weights, z, slope)
                    _surrogate_moves(
                        prior.concentration, surrogate, settings.moves, weights, proposed_z, slope, rng
                    )
                    log_ratio -= _surrogate_density(surrogate, weights, proposed_z, slope)
                _place_parameters(surrogate, proposal, proposed_z)
                log_ratio += normal_log_prior(prior, proposal) - normal_log_prior(prior, position)
                needed = likelihood - log_ratio + math.log(rng.random())
                proposed = log_likelihood_above(design, proposal, no_gradient, needed)
                if proposed > needed:
                    acceptance[draw] += (turn != walk_turn) / settings.rounds
                    copy(proposal, position)
                    copy(proposed_z, z)
                    likelihood = proposed
        copy(position, positions[draw])
        likelihoods[draw] = likelihood
    return positions, likelihoods, acceptance


@compiled
def _degrees_of_freedom(z: NDArray) -> float:
    """Of the Student-t that stands in for each z: heavier-tailed than the posterior, yet close in all."""
    return 6.0 + 2 * len(z)


@compiled
def _surrogate_density(surrogate: Surrogate, weights: NDArray, z: NDArray, slope: NDArray) -> float:
    """The surrogate's log density, less the Dirichlet. Writes its gradient in the weights to ``slope``."""
    total, nu = 0.0, _degrees_of_freedom(z)
    for j in range(len(weights)):
        change = 0.0
        for k in range(len(weights)):
            change += surrogate.curvature[j, k] * (weights[k] - surrogate.centre[k])
        slope[j] = surrogate.slope[j] - change
        total += (slope[j] + surrogate.slope[j]) / 2 * (weights[j] - surrogate.centre[j])
    for value in z:
        total -= (nu + 1) / 2 * math.log(1 + value**2 / nu)
    return total


@compiled
def normal_log_prior(prior: Prior, position: NDArray) -> float:
    total = 0.0
    for k in range(len(prior.scale)):
        if prior.scale[k] > 0:
            total -= ((position[len(prior.concentration) + k] - prior.mean[k]) / prior.scale[k]) ** 2 / 2
    return total


@compiled
def _place_parameters(surrogate: Surrogate, position: NDArray, z: NDArray) -> None:
    members = len(surrogate.centre)
    for k in range(len(surrogate.location)):
        value = surrogate.location[k]
        for j in range(members):
            value += surrogate.coupling[k, j] * (position[j] - surrogate.centre[j])
        for j in range(len(z)):
            value += surrogate.spread[k, j] * z[j]
        position[members + k] = value


@compiled
def _surrogate_moves(
    concentration: NDArray,
    surrogate: Surrogate,
    moves: int,
    weights: NDArray,
    z: NDArray,
    slope: NDArray,
    rng: np.random.Generator,
) -> None:
    """A random scan of moves on the surrogate, keeping ``slope`` up to date."""
    # For a literal True, Numba would compile `_line_move` a second time.
    lines, flat, poles = len(weights) - 1, len(weights) > 0, False
    for alpha in concentration:
        flat &= alpha == 1
        poles |= alpha < 1
    pairs = 2 * lines if poles else (lines + 3) // 4
    for _ in range(moves if lines + len(z) else 0):
        choice = int(rng.random() * (lines + pairs + len(z)))
        if choice < lines:
            _line_move(concentration, flat, surrogate, choice, weights, slope, rng)
        elif choice < lines + pairs:
            _pair_move(concentration, surrogate.curvature, weights, slope, rng)
        else:
            z[choice - lines - pairs] = rng.standard_t(_degrees_of_freedom(z))
    total = 0.0
    for weight in weights:
        total += weight
    for j in range(len(weights)):
        weights[j] /= total


@compiled
def _line_move(
    concentration: NDArray,
    flat: bool,
    surrogate: Surrogate,
    line: int,
    weights: NDArray,
    slope: NDArray,
    rng: np.random.Generator,
) -> None:
    """Slice along one of the directions in which the surrogate posterior is uncorrelated."""
    direction, change = surrogate.directions[line], surrogate.slope_changes[line]
    linear = quadratic = 0.0
    for j in range(len(weights)):
        linear += slope[j] * direction[j]
        quadratic += change[j] * direction[j]
    low = -WINDOW * rng.random()
    high, level = low + WINDOW, math.log(rng.random())
    for _ in range(SHRINKS):
        step = low + (high - low) * rng.random()
        gain = step * (linear - quadratic * step / 2)
        if gain > level or not flat:
            outside = 0
            for j in range(len(weights)):
                outside += weights[j] + step * direction[j] < SMALLEST_WEIGHT
            if not (outside or flat):
                for j in surrogate.order[: line + 2]:
                    gain += (concentration[j] - 1) * math.log(1 + step * direction[j] / weights[j])
            if not outside and gain > level:
                for j in range(len(weights)):
                    weights[j] += step * direction[j]
                    slope[j] -= step * change[j]
                return
        low, high = (step, high) if step < 0 else (low, step)


@compiled
def _pair_move(
    concentration: NDArray,
    curvature: NDArray,
    weights: NDArray,
    slope: NDArray,
    rng: np.random.Generator,
) -> None:
    """Slice on the log ratio of two weights, which has no poles, and crosses many scales at once."""
    members = len(weights)
    i = int(rng.random() * members)
    j = (i + 1 + int(rng.random() * (members - 1))) % members
    both, odds = weights[i] + weights[j], math.log(weights[i]) - math.log(weights[j])
    linear, quadratic = slope[i] - slope[j], curvature[i, i] + curvature[j, j] - 2 * curvature[i, j]
    window = WINDOW / min(concentration[i], concentration[j], 1.0)
    low = -window * rng.random()
    high, level = low + window, math.log(rng.random())
    for _ in range(SHRINKS):
        jump = low + (high - low) * rng.random()
        ratio = math.exp(odds + jump)
        first, second = both / (1 + 1 / ratio), both / (1 + ratio)
        step = first - weights[i] if first < second else weights[j] - second
        gain = (
            step * (linear - quadratic * step / 2)
            + concentration[i] * jump
            + (concentration[i] + concentration[j]) * math.log(second / weights[j])
        )
        if gain > level and min(first, second) >= SMALLEST_WEIGHT:
            weights[i], weights[j] = first, second
            for k in range(members):
                slope[k] -= step * (curvature[i, k] - curvature[j, k])
            return
        low, high = (jump, high) if jump < 0 else (low, jump)
