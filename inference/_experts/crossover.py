"""Let two experts trade all their rows beyond a cut.

Where two curves cross, an expert may follow one up to the crossing and the other after it. Moving single rows
cannot undo that. This move can, with the two experts' coefficients integrated out and then drawn anew.
"""

import numpy as np
from numpy.typing import NDArray

from bmc_ppl.inference._core import Matrix, Vector, compiled, copy, log

from .arrays import Assignments, Priors, Rows, State
from .assignments import assign
from .kalman import update_curve

# Of the rows, for an expert to take part.
LEAST_SHARE = 0.05


@compiled
def cross_over(
    state: State,
    assignments: Assignments,
    odds: Matrix,
    evidence: Vector,
    rows: Rows,
    priors: Priors,
    rng: np.random.Generator,
    work: NDArray,
) -> None:
    """``evidence`` is each expert's, from `update_curve`. The gate screens a proposal first."""
    (experts, count), labels, counts = odds.shape, assignments.labels, assignments.counts
    large, found = np.zeros(experts, np.int64), 0
    for k in range(experts):
        large[found] = k
        found += counts[k, 0] >= LEAST_SHARE * count
    if found < 2 or len(rows.gate_inputs) < 2:
        return
    place = int(rng.random() * found)
    one, other = large[place], large[(place + 1 + int(rng.random() * (found - 1))) % found]
    x = rows.gate_inputs[1 + int(rng.random() * (len(rows.gate_inputs) - 1))]
    cut, side = x[int(rng.random() * count)], rng.random() - 0.5

    # 1 for a row that goes from one to the other, and -1 for one that comes back.
    flow, net, gain = np.zeros(count, np.int64), 0, 0.0
    for i in range(count):
        flow[i] = ((x[i] - cut) * side > 0) * (np.int64(labels[i] == one) - np.int64(labels[i] == other))
        net += flow[i]
        gain += flow[i] * (log(odds[other, i] + 1e-300) - log(odds[one, i] + 1e-300))
    if min(counts[one, 0] - net, counts[other, 0] + net) < LEAST_SHARE * count or gain < np.log(rng.random()):
        return

    coefficients, gain = np.zeros(state.coefficients.shape), 0.0
    for i in range(count):
        if flow[i]:
            assign(i, one + other - labels[i], assignments, rows)
    for k in (one, other):
        noise, scales = np.exp(state.log_sigma[k]) + priors.noise_floor, state.log_scales[k]
        gain -= evidence[k]
        gain += update_curve(
            assignments.sums[k], counts[k], noise, coefficients[k], scales, 0.0, priors, rng, work
        )
    if gain > np.log(rng.random()):
        for k in (one, other):
            copy(coefficients[k], state.coefficients[k])
        return
    for i in range(count):
        if flow[i]:
            assign(i, one + other - labels[i], assignments, rows)
