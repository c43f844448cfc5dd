"""Read a mixture of experts from a model's graph, if the kernel covers every term of the model."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import LogNormalRV, NormalRV

from bmc_ppl.inference._combination import Gate, GateState, GateTerm, is_free
from bmc_ppl.inference._core import Arrays, current_value, parents
from bmc_ppl.models._core import unweighted
from bmc_ppl.models._experts import NOISE_FLOOR, Curves, MixtureRV

from .arrays import Priors, Rows, State

# Each chain holds a square of this side for each expert.
MAX_COLUMNS = 2500
# A row that counts several times is copied, as each copy may go to another expert.
MAX_COPIES = 200_000


@dataclass(frozen=True, eq=False)
class Problem:
    """A model's current data and priors as arrays, and the way back to its variables."""

    rows: Rows
    priors: Priors
    term: GateTerm
    gate: Gate
    curves: Curves
    spread: float
    tile_grids: NDArray
    tile_columns: NDArray  # each tile's place among the coefficients, which are sorted by grid

    @classmethod
    def find(cls, model: pm.Model) -> Self | None:
        if len(model.observed_RVs) != 1 or model.potentials:
            return None
        outcome, factors = unweighted(model.observed_RVs[0])
        if not isinstance(outcome.owner.op, MixtureRV):
            return None
        term, curves = GateTerm.find(model, outcome.owner.inputs[1]), Curves(*outcome.owner.inputs[2:])
        if term is None or any(
            effect.scale is not None or effect.encoded.ndim != 2 for effect in term.effects
        ):
            return None
        kinds = [(curves.line, NormalRV), (curves.sigma, LogNormalRV)]
        kinds += [] if curves.tiles is None else [(curves.scale, LogNormalRV), (curves.tiles, NormalRV)]
        variables, observed = [variable for variable, _ in kinds], model.rvs_to_values[model.observed_RVs[0]]
        if set(model.free_RVs) != {*term.variables, *variables}:
            return None
        data = [observed, *factors, *(part for part in curves.given if part not in variables)]
        priors = [part for variable in variables for part in variable.owner.inputs]
        if parents(model, [*data, *priors]) or not all(is_free(model, *kind) for kind in kinds):
            return None
        return cls._read(term, curves, observed, factors)

    @classmethod
    def _read(
        cls, term: GateTerm, curves: Curves, observed: TensorVariable, factors: list[TensorVariable]
    ) -> Self | None:
        inputs, spread = current_value(curves.inputs), float(current_value(curves.spread))
        (count, width), tiled = inputs.shape, curves.tiles is not None
        y = (_for_each_row("y", observed, count) - _for_each_row("offset", curves.offset, count)) / spread
        copies = np.prod([np.ones(count), *(_for_each_row("row_weights", f, count) for f in factors)], axis=0)
        tile_grids = current_value(curves.tile_grids) if tiled else np.zeros(0, int)
        size = 1 + width + len(tile_grids)
        if (copies < 0).any() or (copies % 1).any() or not 0 < copies.sum() <= max(count, MAX_COPIES):
            return None
        gate = term.read(count)
        priors = _priors(curves, gate, spread, 1 + width, tile_grids)
        if priors is None or size > MAX_COLUMNS:
            return None

        tile_columns = 1 + width + np.argsort(np.argsort(tile_grids, kind="stable"))
        columns = [np.broadcast_to(np.arange(1 + width), (count, 1 + width)), np.full((count, 1), size)]
        values = [np.ones((count, 1)), inputs, y[:, None]]
        if tiled:
            columns.append(tile_columns[current_value(curves.columns)])
            values.append(current_value(curves.values))
        order = np.argsort(np.hstack(columns), axis=1)
        entries = (np.take_along_axis(np.hstack(part), order, axis=1) for part in (columns, values))
        rows = Rows(next(entries).astype(np.uint32), next(entries), gate.basis.T)
        rows = rows.take(np.repeat(np.arange(count), copies.astype(int)))
        return cls(rows, priors, term, gate, curves, spread, tile_grids, tile_columns)

    def named(self, draws: State) -> Arrays:
        table, none = (
            draws.gate.mT - draws.gate.mT.mean(axis=-1, keepdims=True),
            np.empty((len(draws.gate), 0)),
        )
        named = self.term.named(self.gate, GateState(table, none, none))
        named[self.curves.line.name] = draws.coefficients.mT[:, : self.priors.grid_starts[0]].copy()
        named[self.curves.sigma.name] = self.spread * np.exp(draws.log_sigma)
        if self.curves.tiles is not None:
            named[self.curves.scale.name] = scale = np.exp(draws.log_scales.mT)
            tiles = draws.coefficients.mT[:, self.tile_columns]
            named[self.curves.tiles.name] = tiles / scale[:, self.tile_grids]
        return named

    def state(self, draws: xr.Dataset) -> State:
        """Undo `named`, for one chain."""
        curves, effects = self.curves, [draws[effect.standard.name] for effect in self.term.effects]
        log_weights = np.log(draws[self.term.weights.name].to_numpy())[:, None]
        coefficients, scale = draws[curves.line.name].to_numpy(), log_weights[:, :0]
        if curves.tiles is not None:
            scale = draws[curves.scale.name].to_numpy()
            tiles = draws[curves.tiles.name].to_numpy() * scale[:, self.tile_grids]
            coefficients = np.hstack([coefficients, tiles[:, np.argsort(self.tile_columns)]])
        log_sigma = np.log(draws[curves.sigma.name].to_numpy() / self.spread)
        return State(np.hstack([log_weights, *effects]).mT, coefficients.mT, np.log(scale).mT, log_sigma)


def _for_each_row(name: str, expression: TensorVariable, rows: int) -> NDArray:
    """``pm.set_data`` goes round the builder's checks, and compiled code checks no bounds."""
    values = current_value(expression)
    if values.shape not in ((), (rows,)):
        raise ValueError(
            f"The experts' `X` has {rows} rows, but `{name}` has {len(values)}: set both together."
        )
    if not np.isfinite(values).all():
        raise ValueError(
            f"The experts' `{name}` is missing or infinite at row {np.isfinite(values).argmin()}."
        )
    return np.broadcast_to(values.astype(float), rows)


def _priors(curves: Curves, gate: Gate, spread: float, terms: int, tile_grids: NDArray) -> Priors | None:
    """None unless they have the builder's form, in which all experts share them."""

    def parameters(variable: TensorVariable | None) -> list[NDArray]:
        if variable is None:
            return [np.zeros((0, 1)), np.ones(1)]
        return [current_value(part).astype(float) for part in variable.owner.op.dist_params(variable.owner)]

    line, sigma, scale, tiles = map(parameters, (curves.line, curves.sigma, curves.scale, curves.tiles))
    if line[0].any() or tiles[0].any() or (tiles[1] != 1).any() or scale[0].shape[1:] != (1,):
        return None
    if any(values.size != 1 for values in (line[1], *sigma, scale[1])):
        return None
    return Priors(
        gate.concentration,
        gate.line_sds(np.empty(0)),
        line[1].item(),
        terms + np.searchsorted(np.sort(tile_grids), np.arange(len(scale[0]) + 1)),
        scale[0][:, 0].copy(),
        scale[1].item(),
        sigma[0].item() - float(np.log(spread)),
        sigma[1].item(),
        NOISE_FLOOR,
    )
