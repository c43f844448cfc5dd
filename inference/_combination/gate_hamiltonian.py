"""Hamiltonian Monte Carlo on the gate, with trajectories of a tuned, jittered length.

On a posterior close to a standard normal, a quarter of a period gives an independent draw. NUTS goes on
for half a period or more before it can tell that it has turned, which takes about twice the passes.
"""

import math

import numpy as np

from bmc_ppl.inference._core import ACCEPTANCE, DIVERGING, LP, STEPS, Matrix, Vector, compiled

from .gate_density import log_density

MAX_STEPS = 512
MAX_ENERGY_ERROR = 1000.0


@compiled
def advance(
    packed: Vector,
    rows: Vector,
    position: Vector,
    scale: Vector,
    step_size: float,
    length: float,
    draws: int,
    rng: np.random.Generator,
) -> tuple[Matrix, Matrix, Matrix]:
    """Move ``position`` in place, in units of ``scale``. Returns each draw's position, gradient and stats."""
    size = len(position)
    positions, gradients, stats = np.zeros((draws, size)), np.zeros((draws, size)), np.zeros((draws, 4))
    value, momentum = log_density(position, packed, rows), np.zeros(size)
    for draw in range(draws):
        step = step_size * (0.7 + 0.6 * rng.random())
        steps = min(int(length * (0.5 + rng.random()) / step + rng.random()), MAX_STEPS)
        proposal, proposed, energy, gain = position.copy(), value, -value[0], 0.0
        for i in range(size):
            momentum[i] = rng.standard_normal()
            energy += momentum[i] ** 2 / 2
        while stats[draw, STEPS] < max(steps, 1) and -MAX_ENERGY_ERROR < gain < np.inf:
            for i in range(size):
                momentum[i] += step / 2 * scale[i] * proposed[1 + i]
                proposal[i] += step * scale[i] * momentum[i]
            proposed = log_density(proposal, packed, rows)
            gain = energy + proposed[0]
            for i in range(size):
                momentum[i] += step / 2 * scale[i] * proposed[1 + i]
                gain -= momentum[i] ** 2 / 2
            stats[draw, STEPS] += 1
        if -MAX_ENERGY_ERROR < gain < np.inf:
            stats[draw, ACCEPTANCE] = math.exp(min(gain, 0.0))
        else:
            stats[draw, DIVERGING] = 1.0
        accepted = rng.random() < stats[draw, ACCEPTANCE]
        if accepted:
            value = proposed
        for i in range(size):
            positions[draw, i] = position[i] = proposal[i] if accepted else position[i]
            gradients[draw, i] = value[1 + i]
        stats[draw, LP] = value[0]
    return positions, gradients, stats
