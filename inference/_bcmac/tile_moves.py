"""The grids that the search may try."""

from collections.abc import Iterator
from itertools import combinations
from math import comb

import numpy as np
from numpy.typing import NDArray

from bmc_ppl.models._bcmac import Grid, Tiling

RESOLUTIONS = (1, 2, 3, 5, 8, 12, 18, 27, 40, 64, 100, 160, 256, 400, 640)
# By number of inputs: the resolutions that every round tries, and on how many subsets at most.
STARTING_TILES = {1: (1, 3, 8, 27), 2: (1, 3, 8), 3: (1, 3)}
STARTING_SUBSETS = {2: 45, 3: 10}
MOST_TREND_INPUTS = 500
MOST_PARTNERS = 12
# A quadratic grid has 3^inputs layers, and a linear one 2^inputs.
MOST_QUADRATIC_INPUTS, MOST_INPUTS = 3, 5


def trend(tiling: Tiling, X: NDArray, inputs: list[int]) -> Grid:
    """A straight line along each numeric input, over four times the extent of the data, tails included."""
    numeric = [i for i in inputs if i not in tiling.categorical]
    if not 0 < len(numeric) <= MOST_TREND_INPUTS:
        return Grid(((),), ((),), 1)
    from_middle = np.abs((X[:, numeric] - tiling.low[numeric]) / tiling.span[numeric] - 0.5)
    extents = 2 * np.fmax.reduce(from_middle, axis=0, initial=0.5)
    return Grid(tuple((i,) for i in numeric), tuple((1 / (4 * extent),) for extent in extents.tolist()), 1)


def starting_grids(ranked: list[int], order: int, rows: float) -> Iterator[Grid]:
    """Smooth grids over subsets of the first inputs. Pure interactions are found this way alone."""
    count = len(ranked)
    while comb(count, order) > STARTING_SUBSETS.get(order, count):
        count -= 1
    for subset in combinations(sorted(ranked[:count]), order):
        for tiles in STARTING_TILES[order]:
            if (tiles + 2) ** order <= rows:
                yield _grid(dict.fromkeys(subset, tiles), 2)


def neighbours(grid: Grid, ranked: list[int]) -> Iterator[Grid]:
    """A smooth grid made finer along one input or all, or extended over one more."""
    if not grid.degree:
        return
    cuts = _cuts(grid)
    yield _grid({i: _finer(tiles, 1) for i, tiles in cuts.items()}, grid.degree)
    if len(cuts) <= 2:
        yield _grid({i: _finer(tiles, 2) for i, tiles in cuts.items()}, grid.degree)
    for i, tiles in cuts.items():
        yield _grid(cuts | {i: _finer(tiles, 2)}, grid.degree)
    if len(cuts) < MOST_INPUTS:
        for partner in ranked[:MOST_PARTNERS]:
            if partner not in cuts:
                yield _grid(cuts | {partner: 1}, 2 if len(cuts) < MOST_QUADRATIC_INPUTS else 1)


def undetected_grids(grids: tuple[Grid, ...], inputs: list[int]) -> Iterator[Grid]:
    """What a search on few rows is likeliest to have missed: a curve along each input, and finer detail."""
    if inputs:
        yield Grid(tuple((i,) for i in inputs), ((3,),) * len(inputs), 2)
    for grid in grids:
        yield _grid({i: _finer(tiles, 2) for i, tiles in _cuts(grid).items()}, grid.degree or 2)


def flattened(grid: Grid, layers: int) -> Grid:
    """Flat tiles in place of smooth ones, or finer flat ones."""
    steps = 0 if grid.degree else 1
    return _grid({i: _finer(tiles, steps) for i, tiles in _cuts(grid).items()}, 0, layers)


def canonical(grid: Grid, categorical: tuple[int, ...]) -> Grid:
    """One name for grids that differ only in what a categorical input ignores."""
    cuts = {i: 1 if i in categorical else tiles for i, tiles in _cuts(grid).items()}
    return _grid(cuts, 2) if set(cuts) <= set(categorical) else _grid(cuts, grid.degree, grid.layers)


def _finer(tiles: float, steps: int) -> float:
    return RESOLUTIONS[min(int(np.searchsorted(RESOLUTIONS, tiles)) + steps, len(RESOLUTIONS) - 1)]


def _cuts(grid: Grid) -> dict[int, float]:
    return dict(zip(grid.inputs[0], grid.tiles[0], strict=True))


def _grid(cuts: dict[int, float], degree: int, layers: int = 5) -> Grid:
    inputs = tuple(sorted(cuts))
    return Grid((inputs,), (tuple(cuts[i] for i in inputs),), degree, layers)
