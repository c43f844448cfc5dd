"""Between a network's data and draws, in the user's units, and the kernel's arrays."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .algebra import Floats, Target, add_curves, in_chunks
from .kernel import State

MONITORED_ROWS = 12
ROWS_WITHOUT_CHUNKS = 4
UNSCALED = np.array([0.0, 1.0])


def design(x: NDArray, x_scaling: Floats) -> Floats:
    """Clipped and scaled rows, after a column of ones."""
    x = x[:, None] if x.ndim == 1 else x
    _check_inputs(x_scaling.shape[1], x.shape[1])
    centre, factor, low, high = np.asarray(x_scaling, dtype=float)
    return np.column_stack([np.ones(len(x)), (np.clip(x, low, high) - centre) * factor])


def _check_inputs(built_on: int, given: int) -> None:
    """The compiled code checks no bounds."""
    if given != built_on:
        raise ValueError(f"The network was built on {built_on} inputs, but its data has {given}.")


def curves(rows: Floats, hidden: Floats, output: Floats, y_scaling: Floats, mean: bool = False) -> Floats:
    """The networks at the rows of a `design`: (..., rows) for (..., nodes, terms) weights, or their mean."""
    *draws, nodes, terms = hidden.shape
    _check_inputs(terms - 1, rows.shape[1] - 1)
    hidden = hidden.reshape(-1, terms)
    output = output.reshape(len(hidden) // nodes, nodes + 1)
    output = output * (y_scaling[1] / (len(output) if mean else 1))
    if len(rows) <= ROWS_WITHOUT_CHUNKS:
        # A chunk of rows would be nearly all padding, so the nodes' inputs are the rows of a unit network.
        inputs = (rows @ hidden.T).reshape(-1, 1)
        activations = _evaluate(inputs, np.ones((1, 1)), np.array([[0.0, 1.0]]), 1)
        values = np.einsum("rdn,dn->dr", activations.reshape(len(rows), len(output), nodes), output[:, 1:])
        values += output[:, :1]
        values = values.sum(axis=0) if mean else values
    else:
        values = _evaluate(rows, hidden.copy(), np.ascontiguousarray(output), 1 if mean else len(output))
    values += y_scaling[0]
    return values.reshape(*([] if mean else draws), len(rows))


def _evaluate(rows: Floats, hidden: Floats, output: Floats, curves: int) -> Floats:
    x = in_chunks(rows)
    values = np.zeros((curves, len(x), x.shape[2]))
    add_curves(x, hidden, output, values)
    return values.reshape(curves, -1)[:, : len(rows)]


@dataclass(frozen=True, eq=False)
class Problem:
    """A network's posterior, with a standardised target. `Target` describes the fields."""

    x: Floats  # (rows, terms)
    by_row: Floats  # (4, rows): y, counts, precision and nu
    hidden_precision: Floats
    output_precision: Floats
    variance_prior: tuple[float, float]
    y_scaling: Floats

    @classmethod
    def from_arrays(cls, arrays: list[NDArray]) -> Self:
        """From the values of `NetworkGraph.inputs`."""
        sigma, shape, scale, x, x_scaling, y_scaling, y, zeros, hidden_sd, output_sd, nu, *factors = arrays
        centre, spread = y_scaling = np.array(y_scaling, dtype=float)
        x = design(x, x_scaling)
        _check_inputs(zeros.shape[1] - 1, x.shape[1] - 1)
        if len(y) != len(x) or any(np.size(values) not in (1, len(x)) for values in (sigma, nu, *factors)):
            raise ValueError(
                f"The network has {len(x)} rows of inputs, but its targets, row weights or noise scales have "
                "another number. Give them all to `pm.set_data` together."
            )
        by_row = np.ones((4, len(x)))
        by_row[0], by_row[3] = (y - centre) / spread, nu
        for factor in factors:
            by_row[1] *= factor
        if not shape > 0:
            by_row[2] = (spread / sigma) ** 2
        if not (np.isfinite(x).all() and np.isfinite(by_row[:3]).all()):
            raise ValueError("The network's inputs, targets, row weights and noise scales must be finite.")
        if (by_row[1] < 0).any() or not all(np.all(v > 0) for v in (sigma, nu, hidden_sd, output_sd)):
            raise ValueError("The network's scales and `nu` must be positive, and no row weight negative.")
        hidden_precision = np.ones(zeros.shape) / hidden_sd / hidden_sd
        output_precision = np.ones(len(zeros) + 1) / output_sd / output_sd
        prior = float(shape), float(scale / spread**2)
        return cls(x, by_row, hidden_precision, output_precision, prior, y_scaling)

    def target(self, counts: Floats | None = None) -> Target:
        """For the kernel, without rows that do not count. ``counts`` multiply the row weights."""
        counts = self.by_row[1] if counts is None else counts * self.by_row[1]
        [kept] = counts.nonzero()
        y, _, precision, nu = self.by_row[:, kept]
        x, y, counts, precision, nu = map(in_chunks, (self.x[kept], y, counts[kept], precision, nu))
        priors = self.hidden_precision, self.output_precision, *self.variance_prior
        return Target(x, y, counts, precision, nu, *priors)

    def start(self, rng: np.random.Generator) -> State:
        """Nodes from the prior, under a flat curve."""
        hidden = rng.normal(0, self.hidden_precision**-0.5)
        return State(hidden, np.zeros(len(hidden) + 1), np.ones(1))

    def read(self, record: Floats) -> tuple[list[Floats], dict[str, Floats]]:
        """Split (..., columns) of the kernel's record: draws of `NetworkGraph.variables`, and statistics."""
        size = self.hidden_precision.size
        draws = [
            record[..., :size].reshape(*record.shape[:-1], *self.hidden_precision.shape),
            record[..., size:-3],
        ]
        if self.variance_prior[0] > 0:
            draws.append(record[..., -3] * self.y_scaling[1] ** 2)
        return draws, {"node_acceptance": record[..., -2], "trajectory_acceptance": record[..., -1]}

    def monitored_rows(self) -> NDArray[np.intp]:
        """A few rows, from the lowest target to the highest."""
        [counted] = (self.by_row[1] if self.by_row[1].any() else self.by_row[2]).nonzero()
        ranks = np.unique(np.linspace(0, len(counted) - 1, MONITORED_ROWS).astype(int))
        return counted[np.argsort(self.by_row[0, counted], kind="stable")[ranks]]

    def monitored_curves(self, hidden: Floats, output: Floats) -> Floats:
        return curves(self.x[self.monitored_rows()], hidden, output, self.y_scaling)
