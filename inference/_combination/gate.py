"""The gate, which gives each row its weights: its data and priors as arrays.

All its effects form one table with a column for each member, and every line of it sums to zero. Line 0 is
the centred log of the average row's weights. Then comes a line for each slope and wave, then one for each
group. A row's weights are the softmax of its line of ``matrix @ table``.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import gammaln, softmax


class Effect(NamedTuple):
    """One term. Its lines are ``ZeroSumNormal(sd * scale)``, with ``scale ~ HalfNormal(scale_sd)``."""

    encoded: NDArray  # a (rows, lines) basis, or each row's group, which is negative for none
    lines: int
    sd: float
    scale_sd: float  # 0 if the term has no scale


class GateState(NamedTuple):
    """Leading axes may hold draws."""

    table: NDArray  # (lines, members)
    scales: NDArray  # one for each effect that has one
    parameters: NDArray  # the pool's, as in `Prior`


@dataclass(frozen=True)
class Gate:
    """``effects`` are in the table's order: those with a basis, then those with groups, the fewest first."""

    concentration: NDArray
    effects: list[Effect]
    rows: int

    @cached_property
    def ends(self) -> NDArray[np.intp]:
        """Where the intercept's line ends in the table, and then each effect's lines."""
        return np.cumsum([1, *(effect.lines for effect in self.effects)])

    @cached_property
    def basis(self) -> NDArray:
        """(rows, lines before the first group's)."""
        return np.hstack([np.ones((self.rows, 1)), *(e.encoded for e in self.effects if e.encoded.ndim == 2)])

    @cached_property
    def groups(self) -> NDArray[np.intp]:
        """(effects with groups, rows): each row's line in the table, or -1."""
        lines = [
            np.where(effect.encoded < 0, -1, start + effect.encoded.astype(np.intp))
            for effect, start in zip(self.effects, self.ends, strict=False)
            if effect.encoded.ndim == 1
        ]
        return np.array(lines, dtype=np.intp).reshape(len(lines), self.rows)

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """(rows, lines)."""
        terms, rows = np.nonzero(self.groups >= 0)
        first = self.basis.shape[1]
        cells = np.ones(len(rows)), (rows, self.groups[terms, rows] - first)
        indicators = sparse.csr_array(cells, shape=(self.rows, self.ends[-1] - first))
        return sparse.hstack([sparse.csr_array(self.basis), indicators], format="csr")

    @cached_property
    def order(self) -> NDArray[np.intp]:
        """The rows, sorted so that each group's make long runs."""
        return np.lexsort([np.arange(self.rows), *self.groups[::-1]])

    @cached_property
    def scale_sds(self) -> NDArray:
        return np.array([effect.scale_sd for effect in self.effects if effect.scale_sd])

    @cached_property
    def effect_sds(self) -> NDArray:
        """For the intercept, whose prior is the Dirichlet and which gets 1, and then for each effect."""
        return np.array([1.0, *(effect.sd for effect in self.effects)])

    @cached_property
    def scale_of_effect(self) -> NDArray[np.intp]:
        """The intercept's, then each effect's, place among the scales: after the last if it has none."""
        scaled = np.array([False, *(effect.scale_sd > 0 for effect in self.effects)])
        return np.where(scaled, scaled.cumsum() - 1, scaled.sum())

    @cached_property
    def scale_of_line(self) -> NDArray[np.intp]:
        return self.scale_of_effect.repeat(np.diff(self.ends, prepend=0))

    def line_sds(self, scales: NDArray) -> NDArray:
        """Each line's prior sd at these scales."""
        sds = self.effect_sds.repeat(np.diff(self.ends, prepend=0))
        padded = np.concatenate([scales, np.ones((*scales.shape[:-1], 1))], axis=-1)
        return sds * padded[..., self.scale_of_line]

    def log_prior(self, state: GateState) -> NDArray:
        """Of the table and the scales, in PyMC's unconstrained space."""
        alpha, members = self.concentration, len(self.concentration)
        logits = state.table[..., 0, :]
        total = (logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)) @ alpha
        total += gammaln(alpha.sum()) - gammaln(alpha).sum() + np.log(members)
        squares = (state.table**2).sum(axis=-1) / self.line_sds(state.scales) ** 2
        total -= squares[..., 1:].sum(axis=-1) / 2
        total -= (members - 1) * sum(e.lines * np.log(e.sd * np.sqrt(2 * np.pi)) for e in self.effects)
        relative = state.scales / self.scale_sds
        return total + (np.log(relative * np.sqrt(2 / np.pi)) - relative**2 / 2).sum(axis=-1)

    def start(self, weights: NDArray, parameters: NDArray, rng: np.random.Generator) -> GateState:
        """A random state near these weights, whose effects are small."""
        scales = self.scale_sds * rng.uniform(0.2, 0.7, len(self.scale_sds))
        table = 0.1 * self.line_sds(scales)[:, None] * rng.standard_normal((self.ends[-1], len(weights)))
        table[0] = np.log(weights) + 3 * table[0]
        return GateState(table - table.mean(axis=1, keepdims=True), scales, parameters)

    def weights(self, state: GateState) -> NDArray:
        """Of an average row."""
        return np.maximum(softmax(state.table[..., 0, :], axis=-1), np.finfo(float).tiny)
