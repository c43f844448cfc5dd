"""One cycle through the network's parameters (Lee, section 2), over arrays.

A cycle draws the noise variance by Gibbs, moves the hidden nodes one at a time by Metropolis and then all
together by Hamiltonian Monte Carlo, and draws the output weights by Gibbs. Both moves of the nodes have the
output weights integrated out, so a node can change without waiting for the others' weights to make room.
"""

from typing import NamedTuple

import numpy as np

from bmc_ppl.inference._core import compiled, copy

from .algebra import (
    Floats,
    Target,
    Workspace,
    add_curves,
    add_scaled,
    fill_features,
    include,
    move,
    new_workspace,
    sweep,
)
from .trajectory import Leapfrog, move_all_nodes

SMALLEST_NODE_MOVE = 0.03  # as a share of the prior's spread


class State(NamedTuple):
    """A chain's position, which every move changes in place."""

    hidden: Floats  # (nodes, terms)
    output: Floats  # (nodes + 1,), the intercept first
    variance: Floats  # (1,)


@move
def draw_noise(rng: np.random.Generator, target: Target, state: State, root_precision: Floats) -> None:
    """Draw the variance, and write the root of each row's precision, its count included.

    A Student-t density to the power ``count`` is a mixture of normals whose precision is gamma with the
    shape ``count (nu + 1) / 2``, so one draw a row serves for any count, whole or not.
    """
    curve = np.zeros((1, *target.y.shape))
    add_curves(target.x, state.hidden, state.output.reshape(1, -1), curve)
    rows = squares = 0.0
    for chunk in range(len(target.y)):
        for row in range(target.y.shape[1]):
            count, nu = target.counts[chunk, row], target.nu[chunk, row]
            square = (target.y[chunk, row] - curve[0, chunk, row]) ** 2
            precision = target.precision[chunk, row]
            if count > 0 and nu < np.inf:
                rate = (nu + precision * square / state.variance[0]) / 2
                precision *= rng.standard_gamma(count * (nu + 1) / 2) / rate
            else:
                precision *= count
            root_precision[chunk, row] = precision
            rows += count
            squares += precision * square
    if target.variance_shape > 0:
        gamma = rng.standard_gamma(target.variance_shape + rows / 2)
        state.variance[0] = (target.variance_scale + squares / 2) / gamma
    flat, inverse = root_precision.reshape(-1), 1 / state.variance[0]
    for row in range(len(flat)):
        flat[row] = np.sqrt(flat[row] * inverse)


@move
def move_each_node(
    rng: np.random.Generator, target: Target, root_precision: Floats, hidden: Floats, work: Workspace
) -> float:
    """Metropolis on one node after another. Returns the share that moved.

    Proposals leave the prior invariant (Crank-Nicolson), and range from a nudge to a fresh draw. Each
    depends on its own node alone, so one pass over the rows serves them all.
    """
    nodes, terms = hidden.shape
    both = np.empty((2 * nodes, terms))
    for node in range(nodes):
        size = min(1.0, 2 * (SMALLEST_NODE_MOVE / 2) ** rng.random())
        for term in range(terms):
            fresh = rng.standard_normal() / np.sqrt(target.hidden_precision[node, term])
            both[node, term] = hidden[node, term]
            both[nodes + node, term] = np.sqrt(1 - size * size) * hidden[node, term] + size * fresh
    fill_features(target.x, target.y, root_precision, both, work)
    gram, column, last = work.gram, np.empty(2 * nodes + 2), 2 * nodes + 1
    for k in range(nodes + 1):
        include(gram, k, target.output_precision[k], column)

    moved = 0
    for node in range(nodes):
        old, new, prior = node + 1, nodes + node + 1, target.output_precision[node + 1]
        sweep(gram, old, -1.0, column)
        gram[new, new] = max(gram[new, new], 0.0) + prior
        gain = gram[new, last] ** 2 / gram[new, new] - gram[old, last] ** 2 / gram[old, old]
        accept = 2 * np.log(rng.random()) < gain - np.log(gram[new, new] / gram[old, old])
        sweep(gram, new if accept else old, 1.0, column)
        if accept:
            moved += 1
            for term in range(terms):
                hidden[node, term] = both[nodes + node, term]
    return moved / nodes


@move
def draw_output(
    rng: np.random.Generator, target: Target, root_precision: Floats, state: State, work: Workspace
) -> None:
    """Draw the output weights from their normal conditional, along the directions that sweeping finds."""
    fill_features(target.x, target.y, root_precision, state.hidden, work)
    gram, output, column = work.gram, state.output, np.empty(len(work.gram))
    for k in range(len(output)):
        output[k] = rng.standard_normal() / np.sqrt(include(gram, k, target.output_precision[k], column))
        add_scaled(output[:k], -output[k], column)
    add_scaled(output, 1.0, gram[len(output)])


@compiled
def run_cycles(
    rng: np.random.Generator, target: Target, state: State, leapfrog: Leapfrog, record: Floats
) -> Floats:
    """Run a cycle for each row of ``record``, and return the last roots of the rows' precisions.

    A row gets the hidden weights, the output weights, the variance, and the two moves' acceptance.
    """
    nodes, size = len(state.hidden), state.hidden.size
    work, wide = new_workspace(target.x, nodes), new_workspace(target.x, 2 * nodes)
    root_precision = np.empty_like(target.y)
    for cycle in range(len(record)):
        row = record[cycle]
        draw_noise(rng, target, state, root_precision)
        row[-2] = move_each_node(rng, target, root_precision, state.hidden, wide)
        row[-1] = move_all_nodes(rng, target, root_precision, state.hidden, leapfrog, work)
        draw_output(rng, target, root_precision, state, work)
        copy(state.hidden, row)
        copy(state.output, row[size:])
        row[-3] = state.variance[0]
    return root_precision
