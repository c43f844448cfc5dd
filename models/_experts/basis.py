"""An expert's basis: a line in the standardised inputs, and smooth grids at several resolutions."""

from dataclasses import dataclass, replace
from itertools import combinations
from math import comb
from types import ModuleType
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bmc_ppl.models._bcmac import Grid, Tiling

# By the number of inputs in a grid: its spline intervals along each.
RESOLUTIONS = {1: (2, 5, 12, 30), 2: (1, 3, 7, 14), 3: (1, 2, 3)}
# A lone input with this many rows gets one more resolution.
FINEST_ROWS, FINEST = 500, 75
TILE_BUDGET = 550
ROWS_FOR_A_TILE = 3
# In standard units. Beyond it the gate stays as it is, so that a far outlier cannot overflow it.
GATE_REACH = 6.0


@dataclass(frozen=True, eq=False)
class Basis:
    """``centre`` and ``spread`` standardise each input. Linear experts have no ``tiling``."""

    centre: NDArray
    spread: NDArray
    tiling: Tiling | None

    @classmethod
    def learn(cls, X: NDArray, counts: NDArray | None, linear: bool, tiles: Any) -> Self:
        """From the rows that count. Their range stands for their spread, but for far outliers."""
        counted, weights = (X, None) if counts is None else (X[counts > 0], counts[counts > 0])
        tiling = Tiling.over(counted, tiles=None if isinstance(tiles, Tiling) else tiles, row_weights=weights)
        distinct = np.array([len(np.unique(column[~np.isnan(column)])) for column in counted.T])
        centre, spread = tiling.low + tiling.span / 2, np.where(distinct > 1, tiling.span / 12**0.5, np.inf)
        if isinstance(tiles, Tiling):
            tiling = tiles
        elif tiles is None:
            tiling = replace(
                tiling, grids=_default_grids(distinct, len(X) if weights is None else weights.sum())
            )
        if linear or not tiling.grids:
            return cls(centre, spread, None)
        for batch in tiling.batches(len(counted)):
            tiling = tiling.visit(counted[batch])[0]
        return cls(centre, spread, tiling)

    def standardised(self, xp: ModuleType, X: Any) -> Any:
        """(rows, inputs), where a gap and a constant input are 0."""
        standard = (X - self.centre) / self.spread
        return xp.where(xp.isfinite(standard), standard, 0).astype(X.dtype)

    @staticmethod
    def gate_inputs(xp: ModuleType, standardised: Any) -> Any:
        return xp.clip(standardised, -GATE_REACH, GATE_REACH)

    def log_scales(self) -> NDArray:
        """The prior median of each grid's log scale, which is lower for finer grids and for interactions."""
        assert self.tiling is not None
        orders = np.array([max(map(len, grid.inputs)) for grid in self.tiling.grids])
        finest = np.array([max(max((1, *tiles)) for tiles in grid.tiles) for grid in self.tiling.grids])
        return -0.5 - 0.3 * orders - np.log(finest)


def _default_grids(distinct: NDArray, rows: float) -> tuple[Grid, ...]:
    """Whole resolutions, cheapest first, as far as the budget, the rows and their distinct values allow."""
    used = np.flatnonzero(distinct > 1).tolist()
    resolutions = [(order, tiles) for order, choices in RESOLUTIONS.items() for tiles in choices]
    resolutions += [(1, FINEST)] * bool(len(used) == 1 and rows >= FINEST_ROWS)
    grids: list[Grid] = []
    left = TILE_BUDGET
    for order, tiles in sorted(
        resolutions,
        key=lambda resolution: comb(len(used), resolution[0]) * (resolution[1] + 2) ** resolution[0],
    ):
        size = (tiles + 2) ** order
        if size * ROWS_FOR_A_TILE > rows or (order > 1 and size * comb(len(used), order) > left):
            continue
        subsets = [subset for subset in combinations(used, order) if distinct[list(subset)].max() > tiles]
        if size * len(subsets) <= left:
            grids += [Grid((subset,), ((tiles,) * order,), degree=2) for subset in subsets]
            left -= size * len(subsets)
    return tuple(grids)
