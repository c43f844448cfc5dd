"""Coordinates in which the gate's posterior is close to a standard normal, so that NUTS needs few steps.

Each line of the table is turned to the axes of its own Fisher information. On an axis with information
``i``, where the likelihood is about ``exp(pull * effect - i * effect**2 / 2)`` and the prior's sd is ``sd``,

    effect = variance * pull + sqrt(variance) * own,  for  variance = 1 / (i + 1 / sd**2).

So ``own`` is about standard normal at any scale, and there is no funnel: an effect is centred where the
data pin it, and non-centred where they do not (Papaspiliopoulos, Roberts and Sköld 2007). A scale is a
softplus, whose right tail is less steep than a logarithm's. A linear map then removes the correlations
between the first lines, and between those and one effect's groups.

A frame only shapes NUTS's steps: a poor one costs speed, never exactness.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from .gate import Gate, GateState
from .gate_density import place
from .packing import pack
from .surrogate import Prior

# Bounds on the unknowns whose correlations are all removed, which costs their square for each gradient.
FEWEST_MIXED, MOST_MIXED = 128, 600
ROWS_AT_ONCE = 4096


class Probe(NamedTuple):
    """What the likelihood showed at one state."""

    state: GateState
    gradient: NDArray  # by the table
    rows: NDArray  # an even sample of the rows
    scores: NDArray  # (rows, members), scaled so that their products sum to the Fisher information


@dataclass(frozen=True)
class Frame:
    """A position holds the scales, the pool's free parameters, then each line's ``members - 1`` axes."""

    gate: Gate
    prior: Prior
    scale_units: NDArray
    axes: NDArray  # (lines, members, axes)
    information: NDArray  # (lines, axes)
    pull: NDArray  # (lines, axes)
    mixing: NDArray  # square, for the start of a position
    coupling: NDArray  # how the elements after those follow them

    @classmethod
    def fit(cls, gate: Gate, prior: Prior, parameter_covariance: NDArray, probes: Sequence[Probe]) -> Self:
        members = len(gate.concentration)
        table, scales, _ = (
            np.mean(values, axis=0) for values in zip(*(p.state for p in probes), strict=True)
        )
        zero_sum = linalg.helmert(members).T
        matrix = gate.matrix[np.concatenate([probe.rows for probe in probes])]
        scores = np.concatenate([probe.scores for probe in probes]) @ zero_sum / np.sqrt(len(probes))

        squares = matrix.power(2).T
        blocks = np.stack([squares @ (scores * column[:, None]) for column in scores.T], axis=1)
        information, turns = np.linalg.eigh(blocks)
        information, axes = information.clip(min=0), zero_sum @ turns
        gradient = np.mean([probe.gradient for probe in probes], axis=0)
        pull = information * _along(axes, table) + _along(axes, gradient)

        sds = gate.line_sds(scales)[:, None]
        prior_share = 1 / (1 + information * sds**2)
        steps = turns * (sds * np.sqrt(prior_share))[:, None]
        mixed, coupled = _blocks(gate)
        cross = _cross_information(matrix, scores, steps, mixed, coupled)
        size = cross.shape[1]
        precision = cross[:size] + np.diag(prior_share[:mixed].ravel()) - cross[size:].T @ cross[size:]
        intercept = zero_sum @ steps[0]
        precision[: members - 1, : members - 1] += (
            intercept.T @ _dirichlet_precision(gate.concentration) @ intercept
        )
        precision[: members - 1, : members - 1] -= np.diag(prior_share[0])

        pinned = np.bincount(gate.scale_of_line, ((1 - prior_share) ** 2).sum(axis=1))[: len(scales)]
        head = np.diag(1 / np.sqrt(0.5 + pinned)), np.linalg.cholesky(parameter_covariance)
        values, vectors = np.linalg.eigh(precision)
        mixing = linalg.block_diag(*head, (vectors / np.sqrt(values.clip(min=1e-12))) @ vectors.T)
        coupling = np.pad(cross[size:], [(0, 0), (len(mixing) - size, 0)])
        return cls(gate, prior, scales, axes, information, pull, mixing, coupling)

    @cached_property
    def packed(self) -> NDArray:
        """In the order of `gate_density`'s constants, with lines last so that loops over them vectorise."""
        gate, prior = self.gate, self.prior
        return pack(
            *(gate.concentration, prior.mean, prior.scale, np.flatnonzero(prior.scale), gate.scale_sds),
            *(gate.scale_of_line, gate.line_sds(np.ones(len(gate.scale_sds))), self.scale_units),
            *(self.axes.T, self.information.T, self.pull.T, self.mixing, self.coupling.T),
        )

    def remixed(self, correction: NDArray) -> Self:
        """The frame in which the start of a position is ``inverse(correction)`` times what it was."""
        return replace(self, mixing=self.mixing @ correction)

    def state(self, position: NDArray) -> tuple[GateState, float]:
        """The state at a position, and the part of `log_density` there that is not the likelihood."""
        table, scales, parameters, *_, log_prior = place(position, self.packed)
        return GateState(table.T, scales[:-1], parameters), log_prior

    def position(self, state: GateState) -> NDArray:
        softplus = state.scales / self.scale_units
        variance = 1 / (self.information + self.gate.line_sds(state.scales)[:, None] ** -2)
        own = (_along(self.axes, state.table) - variance * self.pull) / np.sqrt(variance)
        parameters = (state.parameters - self.prior.mean)[self.prior.scale > 0]
        position = np.concatenate([softplus + np.log(-np.expm1(-softplus)), parameters, own.ravel()])
        size = len(self.mixing)
        position[size : size + len(self.coupling)] += self.coupling @ position[:size]
        position[:size] = np.linalg.solve(self.mixing, position[:size])
        return position


def _along(axes: NDArray, table: NDArray) -> NDArray:
    return np.einsum("lma,lm->la", axes, table)


def _dirichlet_precision(concentration: NDArray) -> NDArray:
    """For log weights. A concentration under 1 gives a long left tail, but the right one stays steep."""
    precision = np.minimum(concentration, concentration**1.5)
    return np.diag(precision) - np.outer(precision, precision) / precision.sum()


def _blocks(gate: Gate) -> tuple[int, int]:
    """How many lines are mixed, and how many after them are coupled. Each costs about a pass at most."""
    members = len(gate.concentration)
    affordable = int(np.clip(np.sqrt(16 * gate.rows * members), FEWEST_MIXED, MOST_MIXED)) // (members - 1)
    if affordable < gate.basis.shape[1]:
        return max(affordable, 1), 0
    mixed = gate.ends[gate.ends <= affordable][-1]
    groups = gate.ends[gate.ends > mixed][:1].sum() - mixed
    # Groups of few rows are held by their prior, and follow the mixed lines little.
    return mixed, groups if 0 < groups * mixed * members <= 16 * gate.rows else 0


def _cross_information(
    matrix: sparse.csr_array, scores: NDArray, steps: NDArray, mixed: int, coupled: int
) -> NDArray:
    """The Fisher information between the mixed and coupled lines' own axes, and the mixed lines'."""
    axes = scores.shape[1]
    size = mixed * axes
    cross = np.zeros((mixed + coupled, axes, size))
    for start in range(0, len(scores), ROWS_AT_ONCE):
        rows, some = matrix[start : start + ROWS_AT_ONCE], scores[start : start + ROWS_AT_ONCE]
        wide = (rows[:, :mixed].toarray()[:, :, None] * some[:, None]).reshape(-1, size)
        cross[:mixed] += (wide.T @ wide).reshape(mixed, axes, size)
        groups = rows[:, mixed : mixed + coupled].T
        for axis in range(axes if coupled else 0):
            cross[mixed:, axis] += (groups * some[:, axis]) @ wide
    return (steps[: mixed + coupled].mT @ cross).reshape(-1, size) @ linalg.block_diag(*steps[:mixed])
