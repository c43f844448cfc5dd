"""Mix members' draws by weight."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from bmc_ppl._tables import MAX_DRAWN_VALUES
from bmc_ppl.inference._combination import PoolDraws
from bmc_ppl.models._combination import as_frame

from .alignment import SAMPLE_DIMS, line_up, row_dims
from .rows import blocks_of
from .scales import Scale
from .weighting import among, with_floor

# Values worked on at once: few enough to stay in the processor's cache.
CHUNK_VALUES = 1 << 17


@dataclass(frozen=True)
class Variable:
    """Each member's (draws, rows, values of a row) draws, and an array ``like`` them in its labels."""

    like: xr.DataArray
    scored_dims: list[str]
    names: list[Any]
    draws: list[NDArray]
    scales: list[Scale]

    @classmethod
    def of(
        cls, members: Mapping[Any, xr.DataArray], scored_dims: int, scales: list[Scale], what: str
    ) -> "Variable":
        """Dimensions after the first ``scored_dims`` are one multivariate outcome, which stays whole."""
        like, aligned = line_up(members, what)
        dims = row_dims(like)
        shape = [like.sizes[dim] for dim in dims]
        rows, values = math.prod(shape[:scored_dims]), math.prod(shape[scored_dims:])
        draws = []
        for name, array in aligned.items():
            if array.dtype.kind not in "biuf" or not array.size:
                raise ValueError(f"The {what} of {name!r} must hold numbers.")
            samples = [dim for dim in SAMPLE_DIMS if dim in array.dims]
            draws.append(array.variable.transpose(*samples, *dims).to_numpy().reshape(-1, rows, values))
        return cls(like, dims[:scored_dims], list(members), draws, scales)

    @property
    def rows(self) -> int:
        return self.draws[0].shape[1]

    def present(self) -> NDArray[np.bool_]:
        """(rows, members): False where all of a member's draws are NaN."""
        gaps = np.column_stack([np.isnan(draws[0]).any(axis=1) for draws in self.draws])
        for draws, absent in zip(self.draws, gaps.T, strict=True):
            absent[absent] = np.isnan(draws[:, absent]).any(axis=2).all(axis=0)
        return ~gaps


def mix(
    variables: list[Variable], weights: PoolDraws, covariates: Any, per_row: bool, rng: np.random.Generator
) -> list[xr.DataArray]:
    """For each draw of the weights, take the draw of a member chosen by weight."""
    count, size = len(weights.weights), sum(variable.draws[0][0].size for variable in variables)
    if count * size > MAX_DRAWN_VALUES:
        raise ValueError(
            f"{count:,} draws x {size:,} values is over the limit of {MAX_DRAWN_VALUES:,}. Pass fewer rows "
            "at a time."
        )
    clocks = rng.standard_exponential(weights.weights.shape)
    picks = [np.resize(rng.permutation(len(draws)), count) for draws in variables[0].draws]
    blocks = blocks_of([variable.scored_dims for variable in variables])
    if weights.varying and covariates is not None and len(blocks) > 1:
        table, ends = as_frame(covariates), np.cumsum([variables[block[0]].rows for block in blocks])
        tables = [
            table.iloc[start:end] for start, end in zip([0, *ends[:-1]], [*ends[:-1], None], strict=True)
        ]
    else:
        tables = [covariates] * len(blocks)

    mixed: dict[int, xr.DataArray] = {}
    for block, table in zip(blocks, tables, strict=True):
        present = np.logical_and.reduce([variables[place].present() for place in block])
        if not present.any(axis=1).all():
            raise ValueError(f"Every member is NaN at row {present.any(axis=1).argmin()}.")
        if per_row:
            chosen = np.concatenate(list(_member_a_row(weights, table, present, rng)), axis=1)
        else:
            chosen = _member_a_draw(weights, table, present, clocks)
        mixed |= {
            place: _labelled(_gather(variables[place], chosen, picks), variables[place].like, weights.shape)
            for place in block
        }
    return [mixed[place] for place in range(len(variables))]


def _member_a_draw(weights: PoolDraws, covariates: Any, present: NDArray, clocks: NDArray) -> NDArray:
    """Each (draw, row)'s member, or each draw's where all rows have the same.

    The member whose exponential clock, divided by its weight, runs out first is drawn by weight. All rows
    share a draw's clocks, so a row takes another member only as far as its own weights or gaps require.
    """
    if not weights.varying and present.all():
        return (weights.weights / clocks).argmax(axis=1)[:, None]
    chosen = np.zeros((len(clocks), len(present)), dtype=np.int16)
    for chunk, local in weights.local_weights(covariates, len(present)):
        rates, fastest = with_floor(local) / clocks[:, None], np.zeros(())
        for place in range(present.shape[1]):
            rate = rates[..., place] * present[chunk, place]
            np.copyto(chosen[:, chunk], place, where=rate > fastest)
            fastest = np.maximum(fastest, rate)
    return chosen


def _member_a_row(
    weights: PoolDraws, covariates: Any, present: NDArray, rng: np.random.Generator
) -> Iterator[NDArray]:
    for chunk, local in weights.local_weights(covariates, len(present)):
        bounds = np.cumsum(local if present[chunk].all() else among(local, present[chunk]), axis=-1)
        threshold = rng.random((len(local), chunk.stop - chunk.start)) * bounds[..., -1]
        chosen = np.zeros(threshold.shape, dtype=np.int16)
        for place in range(present.shape[1] - 1):
            chosen += threshold >= bounds[..., place]
        yield chosen


def _gather(variable: Variable, chosen: NDArray, picks: list[NDArray]) -> NDArray:
    """``picks`` says which of its own draws each member offers for each draw of the result."""
    members = list(zip(variable.draws, variable.scales, picks, strict=True))
    for name, (draws, _, own) in zip(variable.names, members, strict=True):
        if len(draws) <= own.max():
            raise ValueError(f"Member {name!r} must have as many draws of every variable.")
    kinds = [
        draws.dtype if scale.is_plain else np.int64 if scale.rounds else float for draws, scale, _ in members
    ]
    mixed = np.empty((len(chosen), *variable.draws[0].shape[1:]), dtype=np.result_type(*kinds))
    whole = chosen.shape[1] == 1
    step = max(1, CHUNK_VALUES // (mixed[0].size * (1 if whole else len(members))))
    if whole:
        for place, (draws, scale, own) in enumerate(members):
            using = np.flatnonzero(chosen[:, 0] == place)
            for part in np.split(using, range(step, len(using), step)):
                mixed[part] = _without_nan(scale.back(draws[own[part]]), chosen[part], variable.names)
        return mixed
    for start in range(0, len(mixed), step):
        chunk = slice(start, start + step)
        offered = np.stack([scale.back(draws[own[chunk]]) for draws, scale, own in members])
        cells = chosen[chunk].size
        places = chosen[chunk].ravel().astype(np.intp) * cells + np.arange(cells)
        values = offered.reshape(-1, offered.shape[-1]).take(places, axis=0).reshape(offered.shape[1:])
        mixed[chunk] = _without_nan(values, chosen[chunk], variable.names)
    return mixed


def _without_nan(values: NDArray, chosen: NDArray, names: list[Any]) -> NDArray:
    if values.dtype.kind == "f" and np.isnan(values).any():
        draw, row, _ = np.argwhere(np.isnan(values))[0]
        name = names[np.broadcast_to(chosen, values.shape[:2])[draw, row]]
        raise ValueError(
            f"Member {name!r} is NaN in only some draws of row {row}. To leave a row out, make them all NaN."
        )
    return values


def _labelled(values: NDArray, like: xr.DataArray, shape: tuple[int, ...]) -> xr.DataArray:
    dims = row_dims(like)
    coords = {
        name: coord for name, coord in like.coords.items() if coord.dims and set(coord.dims) <= set(dims)
    }
    coords |= {"chain": np.arange(shape[0]), "draw": np.arange(shape[1])}
    return xr.DataArray(
        values.reshape(*shape, *(like.sizes[dim] for dim in dims)), coords, ("chain", "draw", *dims)
    )
