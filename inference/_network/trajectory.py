"""The Hamiltonian move of all the network's nodes, with the output weights integrated out.

Leapfrog steps are reversible and keep volume under any force that depends on the position alone. So the
force is found in single precision, and the move is exact because its acceptance is found in double.
"""

from typing import NamedTuple

import numpy as np

from bmc_ppl.inference._core import compiled, copy

from .algebra import (
    Floats,
    Target,
    Workspace,
    add_scaled,
    energy,
    fill_features,
    fill_gradient,
    move,
    new_workspace,
)

DIVERGENT_ENERGY = 1000.0
# Where the data outweigh the output weights' prior by more, rounding would get trajectories rejected.
SINGLE_PRECISION_LIMIT = 1e7


class Leapfrog(NamedTuple):
    """All nodes share one (terms, terms) mass matrix, which therefore still suits when they swap roles.

    It is for one unit of `information`, so that it also suits when the noise variance moves.
    """

    inverse_root: Floats  # the inverse mass is inverse_root.T @ inverse_root
    step_size: float
    steps: int


@move
def move_all_nodes(
    rng: np.random.Generator,
    target: Target,
    root_precision: Floats,
    hidden: Floats,
    leapfrog: Leapfrog,
    work: Workspace,
) -> float:
    """One Hamiltonian trajectory. Returns the probability that it was accepted with.

    The step size is random, so that a chain can leave a region that is narrower than those it tuned in.
    """
    position, momentum = hidden.copy(), np.empty_like(hidden)
    gradient, change = np.empty_like(hidden), np.empty_like(hidden)
    for node in range(len(hidden)):
        for term in range(hidden.shape[1]):
            momentum[node, term] = rng.standard_normal()
    step_size = leapfrog.step_size * (0.2 + 1.2 * rng.random()) / np.sqrt(information(root_precision))
    single = suits_single_precision(target, root_precision)
    x, y, root = target.x.astype(np.float32), target.y.astype(np.float32), root_precision.astype(np.float32)
    rough = new_workspace(x, len(hidden))

    fill_features(target.x, target.y, root_precision, position, work)
    start = _hamiltonian(target, work.gram, position, momentum)
    for step in range(leapfrog.steps + 1):
        if single:
            fill_features(x, y, root, position, rough)
            level = _hamiltonian(target, rough.gram, position, momentum)
            fill_gradient(x, rough, gradient)
        else:
            fill_features(target.x, target.y, root_precision, position, work)
            level = _hamiltonian(target, work.gram, position, momentum)
            fill_gradient(target.x, work, gradient)
        if not level - start < DIVERGENT_ENERGY:
            return 0.0
        for node in range(len(hidden)):
            for term in range(hidden.shape[1]):
                gradient[node, term] += target.hidden_precision[node, term] * position[node, term]
        np.dot(gradient, leapfrog.inverse_root.T, change)
        add_scaled(momentum, -step_size * (1.0 if 0 < step < leapfrog.steps else 0.5), change)
        if step < leapfrog.steps:
            np.dot(momentum, leapfrog.inverse_root, change)
            add_scaled(position, step_size, change)
    fill_features(target.x, target.y, root_precision, position, work)
    end = _hamiltonian(target, work.gram, position, momentum)

    probability = np.exp(min(0.0, start - end)) if end < np.inf else 0.0
    if rng.random() < probability:
        copy(position, hidden)
    return probability


@compiled
def information(root_precision: Floats) -> float:
    """The rows' total precision, plus 1 for the prior. The posterior's curvature grows in step with it."""
    precision = 1.0
    for root in root_precision.flat:
        precision += root * root
    return precision


@compiled
def suits_single_precision(target: Target, root_precision: Floats) -> bool:
    """It must not depend on the hidden weights, or the way back could be under another force."""
    weight, weakest = 0.0, 1.0
    for chunk in range(len(target.y)):
        for row in range(target.y.shape[1]):
            weight += root_precision[chunk, row] ** 2 * (1 + target.y[chunk, row] ** 2)
    for precision in target.output_precision:
        weakest = min(weakest, precision)
    return weight < SINGLE_PRECISION_LIMIT * weakest


@compiled
def _hamiltonian(target: Target, gram: Floats, position: Floats, momentum: Floats) -> float:
    """The total energy, for a whitened momentum. Sweeps ``gram``."""
    twice = 0.0
    for node in range(len(position)):
        for term in range(position.shape[1]):
            twice += (
                target.hidden_precision[node, term] * position[node, term] ** 2 + momentum[node, term] ** 2
            )
    return twice / 2 + energy(gram, target.output_precision)
