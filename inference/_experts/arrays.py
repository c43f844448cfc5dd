"""The arrays that the compiled moves read and write. The outcome is in standard units throughout."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bmc_ppl.inference._core import Matrix, Vector


class Rows(NamedTuple):
    """Each row's non-zero basis values, by rising column, with its outcome as one more column."""

    columns: NDArray[np.uint32]  # (rows, entries)
    values: Matrix  # (rows, entries)
    gate_inputs: Matrix  # (1 + inputs, rows), of which the first is 1

    def take(self, rows: NDArray) -> "Rows":
        return Rows(self.columns[rows], self.values[rows], np.ascontiguousarray(self.gate_inputs[:, rows]))


class Priors(NamedTuple):
    """Scales and the noise are log-normal."""

    concentration: Vector
    gate_sds: Vector  # for each gate input; the first is not read
    line_sd: float
    grid_starts: NDArray[np.int64]  # the first column of each grid, then the number of columns
    scale_mu: Vector  # for each grid
    scale_sd: float
    sigma_mu: float
    sigma_sd: float
    noise_floor: float


class State(NamedTuple):
    """Experts come first. An axis before that may hold draws."""

    gate: Matrix  # (experts, 1 + inputs): the log weight, then the effects, up to what the experts share
    coefficients: Matrix  # (experts, columns): the line's, then each grid's tile weights
    log_scales: Matrix  # (experts, grids)
    log_sigma: Vector  # (experts,)


class Assignments(NamedTuple):
    """Which expert holds each row, and each expert's sums over its rows."""

    labels: NDArray[np.int64]  # (rows,), or -1
    sums: NDArray[np.float64]  # (experts, columns + 1, columns + 1): the upper triangle of [H y]'[H y]
    counts: NDArray[np.int64]  # (experts, columns + 1): its rows in each column. The first counts them all.
