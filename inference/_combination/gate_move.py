"""The gate as one move of another sampler, which changes the members between calls."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bmc_ppl.inference._core import compiled, exp
from bmc_ppl.models._combination import DensityPool

from .design import lay_out
from .gate import Gate, GateState
from .gate_chain import GateChain
from .gate_likelihood import FEATURES, pack_rows
from .packing import part
from .surrogate import Prior


class GateMove:
    """Update all of a gate's variables given the members' log densities, with no row assigned to a member.

    The target is the gate's prior times ``sum_j weights[i, j] * exp(log_density[i, j])`` for each row, to the
    power of its row weight. Each chain needs a move of its own.

    Parameters
    ----------
    gate
        From `GateTerm.read`. `GateTerm.named` turns `state`, or stacked states, into the model's variables.
    rng
        The chain's generator.
    tune
        How many of the first calls adapt the move. Their draws must be discarded. About 400 is enough.
    row_weights
        How many times each row counts.
    start
        Default: nearly equal weights on every row.

    Examples
    --------
    >>> move = GateMove(Gate(np.ones(2), [], rows=3), np.random.default_rng(0), tune=0)
    >>> stats = move(np.log([[0.9, 0.2], [0.1, 0.6], [0.8, 0.3]]))
    >>> move.logits().shape
    (3, 2)
    """

    def __init__(
        self,
        gate: Gate,
        rng: np.random.Generator,
        tune: int,
        row_weights: ArrayLike = 1.0,
        start: GateState | None = None,
    ) -> None:
        alpha, blank = gate.concentration, np.zeros((gate.rows, len(gate.concentration)))
        self.gate, self.rng, self.tune = gate, rng, tune
        self.state = gate.start(np.ones(len(alpha)), np.empty(0), rng) if start is None else start
        data = blank, np.ones((1, len(alpha)), dtype=bool), blank[:, :0], np.asarray(row_weights)
        self.design, _ = lay_out(DensityPool(), *data, arrange=False, order=gate.order)
        self.rows = pack_rows(self.design, gate)
        self.densities = part(self.rows, FEATURES).reshape(self.design.features[:, 0].shape)
        self.chain: GateChain | None = None

    def __call__(self, log_density: NDArray) -> NDArray:
        """One trajectory from `state`, for (rows, members) log densities, each row's largest finite.

        Returns its `STATS`, of which ``ACCEPTANCE``, ``DIVERGING`` and ``STEPS`` are of use.
        """
        if log_density.shape != (self.gate.rows, len(self.gate.concentration)):
            raise ValueError(
                f"The gate has {self.gate.rows} rows, but the densities are {log_density.shape}."
            )
        _set_densities(log_density, self.design.rows, self.densities)
        if self.chain is None:
            priors = Prior(self.gate.concentration, np.empty(0), np.empty(0)), np.empty((0, 0))
            self.chain = GateChain(
                self.gate, self.design, self.rows, *priors, self.state, self.rng, self.tune
            )
        stats = self.chain.step()
        self.state = self.chain.state
        return stats

    def logits(self) -> NDArray:
        """(rows, members): each row's log weights at `state`, up to a constant for the row."""
        return self.gate.matrix @ self.state.table


@compiled
def _set_densities(log_density: NDArray, rows: NDArray, densities: NDArray) -> None:
    """Each row's, relative to its largest, in (tiles, members, rows in a tile)."""
    _, members, width = densities.shape
    for i in range(len(rows)):
        row, largest = log_density[rows[i]], -np.inf
        for j in range(members):
            largest = max(largest, row[j])
        for j in range(members):
            densities[i // width, j, i % width] = row[j] - largest
    flat = densities.reshape(-1)
    for i in range(len(flat)):
        flat[i] = exp(flat[i])
