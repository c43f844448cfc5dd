"""One chain on a gate, which tunes its coordinates, its step size and its trajectories' length."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bmc_ppl.inference._core import ACCEPTANCE, LP, Metric

from .gate import Gate, GateState
from .gate_coordinates import Coordinates
from .gate_hamiltonian import advance
from .gate_information import Probe
from .gate_likelihood import gate_likelihood
from .likelihood import Design
from .surrogate import Prior

TUNE = 400
TARGET_REJECTION = 0.1
# Shares of the tuning after which the coordinates are refitted, and after which the draws correct them.
REFITS = (0.015, 0.04, 0.08, 0.15, 0.25)
CORRECTION = 0.7
# A trajectory's mean length, in sds of the widest element: a little over a quarter of its period.
LENGTH = 1.7
FEWEST_TO_LEARN_FROM = 20
PROBES = 8
ROWS_IN_A_PROBE = 2500
NO_MIXING = np.empty((0, 0))


class GateChain:
    """``rows`` is `pack_rows` of the design and the gate. Its features may change between calls."""

    def __init__(
        self,
        gate: Gate,
        design: Design,
        rows: NDArray,
        prior: Prior,
        parameter_covariance: NDArray,
        start: GateState,
        rng: np.random.Generator,
        tune: int,
    ) -> None:
        self.gate, self.rows, self.rng = gate, rows, rng
        self.kept, self.counts = design.rows, design.row_weights
        self.priors = prior, parameter_covariance
        self.tune, self.tuned = tune, 0
        # Under a small concentration, a log weight has a long plateau that ends in a wall.
        self.target = 1 - TARGET_REJECTION * np.clip(gate.concentration.min(), 0.5, 1.0)
        self.refits = {round(share * tune) for share in REFITS}
        self.probes: list[Probe] = []
        self.probes.append(self._probe(start, stride=1))
        self._refit(start)
        self.step_size, self.length = 0.5 * len(self.position) ** -0.25, LENGTH

    def draw(self, draws: int) -> tuple[GateState, NDArray]:
        """Stacked states, and their `STATS`, in which ``LP`` is the log likelihood alone."""
        positions, _, stats = self._advance(draws)
        states, log_priors = zip(*map(self.coordinates.state, positions), strict=True)
        stats[:, LP] -= log_priors
        return GateState(*map(np.array, zip(*states, strict=True))), stats

    def step(self) -> NDArray:
        """Make one draw, learn from it if it is among the first ``tune``, and return its `STATS`."""
        (position,), (gradient,), (stats,) = self._advance(1)
        if self.tuned == self.tune:
            return stats
        self.tuned += 1
        self.window.append((position, gradient))
        self._adapt_step(stats[ACCEPTANCE])
        until_refit = min((at - self.tuned for at in self.refits if at >= self.tuned), default=None)
        if until_refit is not None:
            # Probes are spread over the later half of the window.
            gap = max(1, (len(self.window) + until_refit) // (2 * PROBES))
            if until_refit % gap == 0 and until_refit < min(gap * PROBES, len(self.window)):
                stride = 1 << int(np.clip(len(self.kept) // ROWS_IN_A_PROBE, 1, PROBES)).bit_length() - 1
                self.probes.append(self._probe(self.state, stride))
        if until_refit == 0:
            self._refit(self.state)
        elif (
            self.tuned in (round(CORRECTION * self.tune), self.tune)
            and len(self.window) >= FEWEST_TO_LEARN_FROM
        ):
            self._adapt_length()
            if self.tuned < self.tune:
                self._correct()
        if self.tuned == self.tune and self.log_steps:
            self.step_size = math.exp(np.mean(self.log_steps[len(self.log_steps) // 4 :]))
        return stats

    @property
    def state(self) -> GateState:
        return self.coordinates.state(self.position)[0]

    def _advance(self, draws: int) -> tuple[NDArray, NDArray, NDArray]:
        steps = self.scale, self.step_size, self.length
        return advance(self.coordinates.packed, self.rows, self.position, *steps, draws, self.rng)

    def _adapt_length(self) -> None:
        positions = np.array([position for position, _ in self.window]) / self.scale
        # The widest of many elements is wide by chance, so discount it.
        chance = math.sqrt(math.log(positions.shape[1]) / len(positions))
        self.length = LENGTH * max(1.0, positions.std(axis=0).max() - chance)

    def _adapt_step(self, acceptance: float) -> None:
        """Robbins and Monro's recursion, begun again after each change of coordinates."""
        self.step_size *= math.exp(2 * (acceptance - self.target) / (2 + len(self.log_steps)) ** 0.6)
        self.log_steps.append(math.log(self.step_size))

    def _probe(self, state: GateState, stride: int) -> Probe:
        table = np.ascontiguousarray(state.table.T)
        gradient, scores = np.zeros_like(table), np.empty((len(table), len(self.kept)))
        gate_likelihood(self.rows, table, state.parameters, gradient, np.zeros_like(state.parameters), scores)
        some = slice(len(self.probes) % stride, None, stride)
        return Probe(
            state, gradient.T, self.kept[some], (scores[:, some] * np.sqrt(stride / self.counts[some])).T
        )

    def _refit(self, state: GateState) -> None:
        self._move_to(Coordinates.fit(self.gate, *self.priors, self.probes), state)
        self.scale = np.ones(len(self.position))
        self.probes.clear()

    def _correct(self) -> None:
        """Learn from the draws what the Fisher information cannot show, such as a long tail."""
        positions, gradients = map(np.array, zip(*self.window, strict=True))
        size = len(self.coordinates.mixing)
        self.scale = Metric(1.0, self.scale, NO_MIXING).rescaled(positions, gradients).scale
        first = Metric(1.0, self.scale[:size], NO_MIXING).refitted(positions[:, :size], gradients[:, :size])
        correction = first.scale[:, None] * (first.mixing if len(first.mixing) else np.eye(size))
        self.scale[:size] = 1.0
        self._move_to(replace(self.coordinates, mixing=self.coordinates.mixing @ correction), self.state)

    def _move_to(self, coordinates: Coordinates, state: GateState) -> None:
        self.coordinates, self.position = coordinates, coordinates.position(state)
        self.window: list[tuple[NDArray, NDArray]] = []
        self.log_steps: list[float] = []
