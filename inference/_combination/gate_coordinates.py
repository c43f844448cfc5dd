"""Coordinates in which the gate's posterior is close to a standard normal, so that a draw needs few steps.

Effects are rotated to the axes of their Fisher information. On an axis with information ``i``, where the
likelihood is about ``exp(linear_term * effect - i * effect**2 / 2)`` and the prior's sd is ``sd``,

    effect = variance * linear_term + sqrt(variance) * standard,  for  variance = 1 / (i + 1 / sd**2).

So ``standard`` is about standard normal at any scale, and there is no funnel: an effect is centred where the
data determine it, and non-centred where they do not (Papaspiliopoulos, Roberts and Sköld 2007). A scale is a
softplus, whose right tail is less steep than a logarithm's.

The table's first lines are mixed. Among them a term is rotated as a whole, the intercept and slopes make up
for what its effects share with them, and a linear map removes the remaining correlations. Later lines are
rotated one by one, and those of one term may be coupled to the mixed lines.

The coordinates only shape the steps: poor ones cost speed, never exactness.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from .gate import Gate, GateState
from .gate_density import place
from .gate_information import Information, Probe
from .packing import pack
from .surrogate import Prior


@dataclass(frozen=True)
class Coordinates:
    """A position holds the scales, the pool's free parameters, then ``members - 1`` elements for each line.

    The fields are in the order in which they act on it.
    """

    gate: Gate
    prior: Prior
    scale_units: NDArray
    mixing: NDArray  # square, for the start of a position
    coupling: NDArray  # how the elements after those follow them
    information: NDArray  # (lines, axes)
    linear_term: NDArray  # (lines, axes)
    rotation: NDArray  # square, for the mixed lines' effects
    axes: NDArray  # (lines, members, axes)

    @classmethod
    def fit(cls, gate: Gate, prior: Prior, parameter_covariance: NDArray, probes: Sequence[Probe]) -> Self:
        table = np.mean([probe.state.table for probe in probes], axis=0)
        scales = np.mean([probe.state.scales for probe in probes], axis=0)
        gradient = np.mean([probe.gradient for probe in probes], axis=0)
        zero_sum = linalg.helmert(len(gate.concentration)).T
        fisher, sds = Information.of(gate, probes, zero_sum), gate.line_sds(scales)[:, None]
        size, count = len(fisher.mixed), zero_sum.shape[1]
        mixed, coupled = size // count, slice(size // count, size // count + len(fisher.coupled))

        information, rotations = np.linalg.eigh(fisher.lines)
        information, rotations[:mixed] = information.clip(min=0), np.eye(count)
        steps = rotations[coupled] / np.sqrt(information[coupled] + sds[coupled] ** -2)[:, None]
        cross = (steps.mT @ fisher.coupled).reshape(-1, size)
        scaled = (gate.scale_of_line[:mixed] < len(scales)).repeat(count)
        normal = sds[:mixed].repeat(count) ** -2
        precision = fisher.mixed - cross.T @ cross + np.diag(normal * ~scaled)
        precision[:count, :count] += zero_sum.T @ _dirichlet_precision(
            gate.concentration
        ) @ zero_sum - np.eye(count)
        rotation, rotated_information = _rotate(
            precision, gate.scale_of_line[:mixed].repeat(count), scaled, count
        )
        information[:mixed] = rotated_information.reshape(mixed, count)

        axes = zero_sum @ rotations
        slope = _along(axes, gradient)
        slope[:mixed] = (slope[:mixed].ravel() @ rotation).reshape(mixed, count)
        linear_term = information * _effects(rotation, axes, table) + slope
        prior_share = 1 / (1 + information * sds**2)
        to_table = rotation * (sds * np.sqrt(prior_share))[:mixed].ravel()
        values, vectors = np.linalg.eigh(to_table.T @ (precision + np.diag(normal * scaled)) @ to_table)
        data_share = np.bincount(gate.scale_of_line, ((1 - prior_share) ** 2).sum(axis=1))[: len(scales)]
        mixing = _block_diagonal(
            np.diag(1 / np.sqrt(0.5 + data_share)),
            np.linalg.cholesky(parameter_covariance),
            (vectors / np.sqrt(values.clip(min=1e-12))) @ vectors.T,
        )
        coupling = np.pad(cross @ to_table, [(0, 0), (len(mixing) - size, 0)])
        return cls(gate, prior, scales, mixing, coupling, information, linear_term, rotation, axes)

    @cached_property
    def packed(self) -> NDArray:
        """In the order of `gate_density`'s constants. The axes have lines last, for long loops."""
        gate, prior = self.gate, self.prior
        return pack(
            *(gate.concentration, prior.mean, prior.scale, np.flatnonzero(prior.scale), gate.scale_sds),
            *([0, *gate.ends], gate.effect_sds, gate.scale_of_effect, self.scale_units, self.mixing),
            *(self.coupling.T, self.information, self.linear_term, self.rotation, self.axes.T),
        )

    def state(self, position: NDArray) -> tuple[GateState, float]:
        """The state at a position, and the part of `log_density` there that is not the likelihood."""
        table, scales, parameters, log_prior, _ = place(position, self.packed)
        return GateState(table.T, scales[:-1], parameters), log_prior

    def position(self, state: GateState) -> NDArray:
        softplus = state.scales / self.scale_units
        variance = 1 / (self.information + self.gate.line_sds(state.scales)[:, None] ** -2)
        standard = (_effects(self.rotation, self.axes, state.table) - variance * self.linear_term) / np.sqrt(
            variance
        )
        parameters = (state.parameters - self.prior.mean)[self.prior.scale > 0]
        position = np.concatenate([softplus + np.log(-np.expm1(-softplus)), parameters, standard.ravel()])
        size = len(self.mixing)
        position[size : size + len(self.coupling)] += self.coupling @ position[:size]
        position[:size] = np.linalg.solve(self.mixing, position[:size])
        return position


def _block_diagonal(*blocks: NDArray) -> NDArray:
    """SciPy's own wakes the JAX that ArviZ imports lazily, which is slow, and fails on two threads."""
    return np.block([[a if a is b else np.zeros((len(a), len(b))) for b in blocks] for a in blocks])


def _along(axes: NDArray, table: NDArray) -> NDArray:
    return np.einsum("lma,lm->la", axes, table)


def _effects(rotation: NDArray, axes: NDArray, table: NDArray) -> NDArray:
    effects = _along(axes, table).ravel()
    effects[: len(rotation)] = np.linalg.solve(rotation, effects[: len(rotation)])
    return effects.reshape(len(table), -1)


def _rotate(precision: NDArray, scale_of: NDArray, scaled: NDArray, count: int) -> tuple[NDArray, NDArray]:
    """The map from effects to the mixed lines, and the information on each effect."""
    fixed, rotation, information = ~scaled, np.eye(len(precision)), np.empty(len(precision))
    rotation[np.ix_(fixed, scaled)] = -np.linalg.solve(
        precision[fixed][:, fixed], precision[fixed][:, scaled]
    )
    precision = rotation.T @ precision @ rotation
    blocks = np.where(scaled, -1 - scale_of, np.arange(len(scaled)) // count)
    for block in (blocks == label for label in np.unique(blocks)):
        information[block], vectors = np.linalg.eigh(precision[block][:, block])
        rotation[:, block] = rotation[:, block] @ vectors
    return rotation, information.clip(min=0)


def _dirichlet_precision(concentration: NDArray) -> NDArray:
    """For log weights. A concentration under 1 gives a long left tail, but the right one stays steep."""
    precision = np.minimum(concentration, concentration**1.5)
    return np.diag(precision) - np.outer(precision, precision) / precision.sum()
