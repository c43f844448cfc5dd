"""A chain of the network's kernel, and how it tunes itself."""

import numpy as np

from .algebra import Floats, Target, fill_features, new_workspace, products
from .kernel import State, run_cycles
from .trajectory import Leapfrog, information

CYCLES_PER_ADAPTATION = 10
TARGET_ACCEPTANCE = 0.75
SHORTEST_TRAJECTORY = 3.6  # in the posterior's standard deviations, as the mass matrix has them
MAX_STEPS = 64
# Both suit this many rows. Beyond it they grow with the root of the rows, up to a factor.
USUAL_ROWS = 500
MAX_STRETCH = 2
LONG_STEPS = 256
ANNEALED_SHARE = 0.3
FIRST_ANNEALED_ROWS = 20


class Chain:
    """Runs cycles, of which the first ``tune`` adapt the trajectories.

    The earliest of those also let the data in gradually, which keeps nodes out of poor local modes.
    """

    def __init__(self, rng: np.random.Generator, tune: int) -> None:
        self.rng, self.tune = rng, tune
        self.leapfrog: Leapfrog | None = None
        self._tuned = 0
        self._recent = np.zeros(2)
        self._mass = np.zeros(())
        self._node_acceptance = 1.0

    def advance(self, target: Target, state: State, cycles: int, long: bool = False) -> Floats:
        """Move ``state``, and return the record of `run_cycles`. ``long`` lengthens the trajectories."""
        if self.leapfrog is None:
            self.leapfrog = _leapfrog(np.diag(target.hidden_precision.mean(axis=0)), 0.1, MAX_STEPS)
        record = left = np.empty((cycles, state.hidden.size + len(state.output) + 3))
        while len(left) and self._tuned < self.tune:
            due = min(CYCLES_PER_ADAPTATION - self._tuned % CYCLES_PER_ADAPTATION, self.tune - self._tuned)
            self.leapfrog = self._adapt(self._annealed(target), state, self.leapfrog, left[:due])
            left = left[due:]
        if len(left):
            steps = min(LONG_STEPS, 4 * self.leapfrog.steps) if long else self.leapfrog.steps
            run_cycles(self.rng, target, state, self.leapfrog._replace(steps=steps), left)
        return record

    def _annealed(self, target: Target) -> Target:
        remaining = 1 - self._tuned / (ANNEALED_SHARE * self.tune)
        if remaining <= 0 or (rows := target.counts.sum()) <= FIRST_ANNEALED_ROWS:
            return target
        return target._replace(counts=target.counts * (FIRST_ANNEALED_ROWS / rows) ** remaining)

    def _adapt(self, target: Target, state: State, leapfrog: Leapfrog, record: Floats) -> Leapfrog:
        root_precision = run_cycles(self.rng, target, state, leapfrog, record)
        self._tuned += len(record)
        self._recent += record[:, -2:].sum(axis=0) / CYCLES_PER_ADAPTATION
        if self._tuned % CYCLES_PER_ADAPTATION:
            return leapfrog
        (node_acceptance, acceptance), self._recent = self._recent, np.zeros(2)
        # The averages forget the annealed cycles, and settle as the rest go by.
        age = max(1.0, (self._tuned - ANNEALED_SHARE * self.tune) / CYCLES_PER_ADAPTATION)
        mass = curvature(target, state, root_precision) / information(root_precision)
        self._mass = self._mass + 2 / (age + 1) * (mass - self._mass)
        self._node_acceptance += 2 / (age + 1) * (node_acceptance - self._node_acceptance)
        step_size = 0.3 if self._tuned == CYCLES_PER_ADAPTATION else leapfrog.step_size
        step_size *= np.exp(1.5 * (acceptance - TARGET_ACCEPTANCE) / np.sqrt(age))
        # The less that single nodes can move, the more the trajectories must.
        length = SHORTEST_TRAJECTORY / max(self._node_acceptance, 0.01)
        # More rows narrow the posterior's ridges, but do not shorten them.
        stretch = np.clip(np.sqrt(target.counts.sum() / USUAL_ROWS), 1, MAX_STRETCH)
        step_size = min(1.0, float(step_size))
        return _leapfrog(self._mass, step_size, int(np.ceil(stretch * min(MAX_STEPS, length / step_size))))


def _leapfrog(mass: Floats, step_size: float, steps: int) -> Leapfrog:
    return Leapfrog(np.linalg.inv(np.linalg.cholesky(mass)), step_size, steps)


def curvature(target: Target, state: State, root_precision: Floats) -> Floats:
    """The Gauss-Newton precision of a node's weights, with the output weights free: its mean over nodes."""
    nodes, terms = state.hidden.shape
    work = new_workspace(target.x, nodes)
    fill_features(target.x, target.y, root_precision, state.hidden, work)
    gains = state.output[1:, None] * work.slopes
    own, shared = np.empty((terms, terms)), np.empty((nodes, terms, nodes + 2))
    products(target.x * (gains**2).sum(axis=1, keepdims=True), target.x, own)
    for node in range(nodes):
        products(target.x * gains[:, node, None], work.features, shared[node])
    # Each ridge outweighs rounding, which matters when the data has next to no noise.
    gram = work.gram[:-1, :-1]
    root = np.linalg.cholesky(gram + np.diag(target.output_precision + 1e-12 * gram.diagonal()))
    explained = np.concatenate(shared[..., :-1] @ np.linalg.inv(root).T, axis=1)
    diagonal = target.hidden_precision.sum(axis=0) + 1e-9 * own.diagonal()
    return (own - explained @ explained.T + np.diag(diagonal)) / nodes
