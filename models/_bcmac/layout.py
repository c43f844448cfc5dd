"""How layers of tiles are laid over the inputs."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from math import gcd
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

GOLDEN_STEP = (3 - 5**0.5) / 2
CATEGORICAL = -1

type Strip = tuple[int, float, float, int]


@dataclass(frozen=True)
class Grid:
    """Offset layers of tiles, whose weights share one prior.

    Attributes
    ----------
    inputs
        The subsets of the inputs that are tiled. Each gets its own layers.
    tiles
        Shaped like ``inputs``: how many flat tiles, or spline intervals, span each input's range.
        A categorical input has a tile for each level instead.
    degree
        0 for flat tiles. With 1 or 2 a tile's activation is a B-spline of that degree, which falls
        to zero at its edges, and ``degree + 1`` offsets along each input make the sum smooth.
    layers
        The number of layers of flat tiles.
    """

    inputs: tuple[tuple[int, ...], ...]
    tiles: tuple[tuple[float, ...], ...]
    degree: int = 0
    layers: int = 5


class Layout(NamedTuple):
    """Grids as arrays. A strip cuts one input; a layer's tiles are the crossings of its strips."""

    strip_input: NDArray[np.int64]
    strip_rate: NDArray[np.float64]
    strip_offset: NDArray[np.float64]
    strip_degree: NDArray[np.int64]
    layer_start: NDArray[np.int64]
    layer_strips: NDArray[np.int64]
    layer_grid: NDArray[np.int64]


@lru_cache(maxsize=1024)
def lay_out(grids: tuple[Grid, ...], categorical: tuple[int, ...]) -> Layout:
    """List every layer of the grids, naming each distinct strip once."""
    strips: dict[Strip, int] = {}
    layer_start, layer_strips, layer_grid = [0], [], []
    for number, grid in enumerate(grids):
        for inputs, tiles in zip(grid.inputs, grid.tiles, strict=True):
            levels = [(i, 0.0, 0.0, CATEGORICAL) for i in inputs if i in categorical]
            cuts = [(i, count) for i, count in zip(inputs, tiles, strict=True) if i not in categorical]
            layers = _smooth(cuts, grid.degree) if grid.degree or not cuts else _flat(cuts, grid.layers)
            for layer in layers:
                layer_strips += [strips.setdefault(strip, len(strips)) for strip in (*levels, *layer)]
                layer_start.append(len(layer_strips))
                layer_grid.append(number)
    column, rate, offset, degree = np.array(list(strips), dtype=float).reshape(-1, 4).T.copy()
    return Layout(
        column.astype(np.int64),
        rate,
        offset,
        degree.astype(np.int64),
        np.array(layer_start, dtype=np.int64),
        np.array(layer_strips, dtype=np.int64),
        np.array(layer_grid, dtype=np.int64),
    )


def _flat(cuts: list[tuple[int, float]], layers: int) -> list[tuple[Strip, ...]]:
    # Each input takes the offsets in another order, or all the corners would lie on diagonals.
    coprime = [step for step in range(1, layers + 1) if gcd(step, layers) == 1]
    steps = [coprime[int(len(coprime) * (place * GOLDEN_STEP % 1))] for place in range(len(cuts))]
    return [
        tuple(
            (column, tiles - 1 + 1 / layers, layer * step % layers / layers, 0)
            for (column, tiles), step in zip(cuts, steps, strict=True)
        )
        for layer in range(layers)
    ]


def _smooth(cuts: list[tuple[int, float]], degree: int) -> list[tuple[Strip, ...]]:
    width = degree + 1
    # With less than one interval to the range, the range sits in the middle of that interval.
    choices = [
        [(column, tiles / width, (phase + max(1 - tiles, 0) / 2) / width, degree) for phase in range(width)]
        for column, tiles in cuts
    ]
    return list(product(*choices))
