"""One chain: where it starts, and how many sweeps make a draw."""

from collections.abc import Iterator

import numpy as np
from arviz_stats.base import array_stats
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import log_softmax, logsumexp

from .arrays import Priors, Rows, State
from .kernel import advance

# In multiplications: the most that a draw of several sweeps may cost, and what a block of draws costs.
DRAW_WORK, BLOCK_WORK = 16_000_000, 2_000_000_000
TUNING_SWEEPS, FEWEST_SWEEPS, MOST_SWEEPS = 4, 2, 8
# The worst prediction's autocorrelation time, in draws, that the number of sweeps aims at.
AUTOCORRELATION_TIME = 2.5
GATE_WORK = 600
# The rounds of successive halving: how many starts are left, and the share of the rows that they see.
ROUNDS = ((8, 1 / 16), (4, 1 / 4), (2, 4 / 5))
FEWEST_ROWS, MOST_HELD_OUT = 100, 2000
# On so few rows a chain rearranges its experts by itself, so any start will do.
FREELY_MIXING_ROWS = 150
# Of the tuning draws, for each start in each round.
ROUND_SHARE = 0.1


def run(
    rows: Rows,
    priors: Priors,
    state: State,
    draws: int,
    rng: np.random.Generator,
    sweeps: int = TUNING_SWEEPS,
) -> Iterator[tuple[State, NDArray]]:
    """Move ``state``, and yield blocks of draws with the number of rows that each expert held.

    A draw is ``sweeps`` sweeps, or fewer where they are dear.
    """
    (count, entries), (experts, size) = rows.values.shape, state.coefficients.shape
    work = count * experts * (GATE_WORK + 4 * entries) + size**3
    sweeps = int(np.clip(DRAW_WORK // work, 1, sweeps))
    block = max(1, BLOCK_WORK // (work * sweeps))
    for done in range(0, draws, block):
        record = State(*(np.empty((min(block, draws - done), *part.shape)) for part in state))
        yield record, advance(rows, priors, state, sweeps, rng, record)


def sweeps_needed(predictions: NDArray) -> int:
    """How many sweeps make a nearly independent draw, judged by (draws, rows) predictions from tuning."""
    if len(predictions) < 20:
        return TUNING_SWEEPS
    slowest = TUNING_SWEEPS * len(predictions) / array_stats.ess(predictions.T[:, None]).min()
    return int(np.clip(np.ceil(slowest / AUTOCORRELATION_TIME), FEWEST_SWEEPS, MOST_SWEEPS))


def log_density(rows: Rows, priors: Priors, draws: State) -> NDArray:
    """Each draw's (draws, rows) log density of the outcomes, in standard units."""
    (count, entries), (length, experts, size) = rows.values.shape, draws.coefficients.shape
    starts = np.arange(0, count * entries + 1, entries)
    basis = csr_array((rows.values.ravel(), rows.columns.ravel(), starts), shape=(count, size + 1))
    curves = basis[:, :size] @ draws.coefficients.reshape(-1, size).T
    noise = np.exp(draws.log_sigma)[..., None] + priors.noise_floor
    standard = (curves.T.reshape(length, experts, count) - rows.values[:, -1]) / noise
    each = -(standard**2) / 2 - np.log(noise * np.sqrt(2 * np.pi))
    return logsumexp(log_softmax(draws.gate @ rows.gate_inputs, axis=1) + each, axis=1)


def successive_halving(rows: Rows, priors: Priors, tune: int, rng: np.random.Generator) -> Iterator[State]:
    """Find a start: run several on more and more of the rows, and keep those that predict the rest best.

    On many rows a chain cannot leave the arrangement of experts that it first settles in, and on few it can.
    Yields after each block of work. The last state is the winner.
    """
    count, draws = len(rows.values), int(ROUND_SHARE * tune)
    states = [_start(rows, priors, rng, alone=place % 2 == 0) for place in range(ROUNDS[0][0])]
    order, most = rng.permutation(count), int(ROUNDS[-1][1] * count)
    held_out = rows.take(order[most:][:MOST_HELD_OUT])
    for kept, share in ROUNDS if draws and count > FREELY_MIXING_ROWS else ():
        seen, scores = rows.take(order[: max(FEWEST_ROWS, int(share * count))]), []
        for state in states[:kept]:
            densities = []
            for record, _ in run(seen, priors, state, draws, rng):
                densities.append(log_density(held_out, priors, record))
                yield state
            scores.append(logsumexp(np.concatenate(densities)[draws // 2 :], axis=0).sum())
        states = [states[place] for place in np.argsort(scores)[::-1]]
    yield states[0]


def _start(rows: Rows, priors: Priors, rng: np.random.Generator, alone: bool) -> State:
    """Flat experts: all in play at random levels, or one alone."""
    experts, outcomes = len(priors.concentration), rows.values[:, -1]
    gate = np.zeros((experts, len(rows.gate_inputs)))
    coefficients = np.zeros((experts, priors.grid_starts[-1]))
    coefficients[:, 0] = rng.choice(outcomes, experts)
    gate[:, 0] = -5.0 * alone * (rng.permutation(experts) > 0)
    return State(gate, coefficients, np.tile(priors.scale_mu, (experts, 1)), np.zeros(experts))
