"""The CMAC's association function: which tiles a row activates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from math import comb, prod
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

from .layout import Grid, Layout, lay_out
from .lookup import activate

MAX_TILES = 8192
MAX_LAYERS = 2048
# More inputs than this are tiled together only if that cannot exceed TILE_BUDGET.
ALWAYS_TOGETHER = 3
TILE_BUDGET = 4000
# Splines over all pairs of up to ten inputs.
SMOOTH_LAYERS = 405
# Over all layers. More would slow the sampling of the weights' scale, which the data do not pin for them.
SPARES = 20
QUANTILE_ROWS = 20_000


class TooManyTilesError(ValueError):
    """The rows visit more tiles than the limit."""


@dataclass(frozen=True, eq=False)
class Tiling:
    """Offset layers of tiles over the inputs, of which only the visited ones are stored.

    Build one with `Tiling.from_data`. Tiles go on beyond the range of the data. A gap (NaN) has
    tiles of its own, and so has each level of a categorical input. A row in an unvisited tile gets
    one of its layer's few spare weights, which no training row touches, so it keeps its prior.

    Attributes
    ----------
    low, span
        The range of each input that the tiles divide.
    categorical
        The inputs whose values are codes.
    grids
        The layers, in groups that share a prior.
    keys, key_layers
        The hash and the layer of each visited tile. There are at most 8,192.

    Examples
    --------
    >>> X = np.random.default_rng(0).random((5000, 2))
    >>> tiling = Tiling.from_data(X, layers=3, tiles=4)
    >>> tiling.layers, tiling.visited
    (3, 48)
    >>> tiling.basis(X[:2]).sum(axis=1)
    array([3., 3.])
    """

    low: NDArray[np.float64]
    span: NDArray[np.float64]
    categorical: tuple[int, ...]
    grids: tuple[Grid, ...]
    keys: NDArray[np.uint64] = field(default_factory=lambda: np.empty(0, np.uint64), repr=False)
    key_layers: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64), repr=False)

    @classmethod
    def from_data(
        cls,
        X: ArrayLike,
        layers: int = 5,
        tiles: int | Sequence[int] | None = None,
        categorical: Sequence[int] = (),
        *,
        smooth: bool = False,
    ) -> Self:
        """Lay tiles over the range of ``X``, and store those that its rows visit.

        Constant columns are left out. Up to three inputs are tiled together. More are too if the
        layers could not exceed 4,000 tiles; otherwise every pair of inputs gets ``layers`` layers
        or, if that could exceed it too, every input.

        Parameters
        ----------
        X
            Numbers, shaped (rows, inputs), or (rows,) for one input.
        layers
            The number of offset layers.
        tiles
            Tiles along each input in each layer: one number, or one for each input. By default it
            grows with the number of rows.
        categorical
            Positions of the inputs whose values are codes.
        smooth
            Quadratic B-splines in place of flat tiles. ``tiles`` then counts the intervals along each
            input, ``layers`` is not used, and more than three inputs are never tiled together.
        """
        X = as_inputs(X)
        return cls.over(X, layers, tiles, categorical, smooth=smooth).visit(X)[0]

    @classmethod
    def over(
        cls,
        X: NDArray,
        layers: int = 5,
        tiles: int | Sequence[int] | None = None,
        categorical: Sequence[int] = (),
        row_weights: NDArray | None = None,
        *,
        smooth: bool = False,
    ) -> Self:
        """As `from_data`, with no tile visited yet."""
        rows, inputs = X.shape
        if not rows:
            raise ValueError("`X` has no rows to lay tiles over.")
        if not (isinstance(layers, Integral) and 1 <= layers <= MAX_LAYERS):
            raise ValueError(f"`layers` must be a whole number from 1 to {MAX_LAYERS}, not {layers!r}.")
        if not set(categorical) <= set(range(inputs)):
            raise ValueError(f"`categorical` must hold positions below {inputs}, not {categorical!r}.")
        low, span = np.array([_range(column, row_weights) for column in X.T]).reshape(-1, 2).T.copy()
        used = [i for i in range(inputs) if span[i] or 0 < np.isnan(X[:, i]).sum() < rows]
        if tiles is None:
            total = rows if row_weights is None else row_weights.sum()
            order = min(len(used), ALWAYS_TOGETHER)
            # Offset layers of flat tiles resolve more than their width, so splines need more intervals.
            finer = 2 ** (1 / max(order, 1)) if smooth else 1
            tiles = int(np.clip(round(finer * total ** (1 / (2 + order))), 3, 100))
        counts = np.asarray(tiles)
        if counts.dtype.kind not in "iu" or counts.shape not in ((), (inputs,)) or (counts < 1).any():
            raise ValueError(
                f"`tiles` must be a positive whole number, or one for each of {inputs} inputs, not {tiles!r}."
            )
        along = np.broadcast_to(counts, inputs).tolist()
        for i in categorical:
            along[i] = len(np.unique(X[:, i]))
        subsets = _subsets(used, along, None if smooth else layers)
        cuts = tuple(tuple(along[i] for i in subset) for subset in subsets)
        grid = Grid(subsets, cuts, 2 if smooth else 0, int(layers))
        return cls(low, np.where(span > 0, span, 1.0), tuple(map(int, categorical)), (grid,))

    @property
    def layout(self) -> Layout:
        return lay_out(self.grids, self.categorical)

    @property
    def layers(self) -> int:
        """The number of layers in all grids. A row activates one tile in each."""
        return len(self.layout.layer_grid)

    @property
    def visited(self) -> int:
        """The number of stored tiles."""
        return len(self.keys)

    @property
    def spares(self) -> int:
        """The number of weights in each layer that stand for its unvisited tiles."""
        return max(1, SPARES // self.layers)

    @property
    def size(self) -> int:
        """The number of weights: the spares, then the visited tiles."""
        return self.layers * self.spares + self.visited

    @property
    def weight_grids(self) -> NDArray[np.int64]:
        """The grid that each weight belongs to."""
        grid = self.layout.layer_grid
        return np.concatenate([grid.repeat(self.spares), grid[self.key_layers]])

    def basis(self, X: ArrayLike) -> csr_array:
        """The association matrix H, shaped (rows, size), with one entry a layer in each row."""
        return self._matrix(*self.activations(X))

    def activations(self, X: ArrayLike) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
        """The weight that each row uses in each layer, and its multiplier, both (rows, layers)."""
        return self._activate(X, self.visited)[:2]

    def visit(self, X: ArrayLike, limit: int = MAX_TILES) -> tuple[Self, csr_array]:
        """A tiling that also stores these rows' tiles, after the earlier ones, and the rows' basis."""
        columns, values, keys, key_layers = self._activate(X, max(self.visited, min(limit, MAX_TILES)) + 1)
        if self.visited + len(keys) > min(limit, MAX_TILES):
            raise TooManyTilesError(
                f"The rows visit more than the limit of {min(limit, MAX_TILES):,} tiles. Use fewer `tiles` "
                "or `layers`, or leave out inputs that have very many levels."
            )
        grown = replace(self, keys=np.r_[self.keys, keys], key_layers=np.r_[self.key_layers, key_layers])
        return grown, grown._matrix(columns, values)

    def batches(self, rows: int) -> Iterator[slice]:
        """Slices of rows whose bases take a few tens of megabytes at most."""
        step = min(2**15, 2**21 // self.layers)
        return (slice(start, start + step) for start in range(0, rows, step))

    def _activate(self, X: ArrayLike, capacity: int) -> Any:
        X = as_inputs(X)
        if X.shape[1] != len(self.low):
            raise ValueError(f"The tiling is over {len(self.low)} inputs, but `X` has {X.shape[1]}.")
        if self.layers > MAX_LAYERS:
            raise TooManyTilesError(
                f"These inputs need {self.layers:,} layers, and the limit is {MAX_LAYERS:,}. "
                "Use fewer inputs or `layers`."
            )
        # One memory layout and writable arrays, so that Numba compiles one version.
        X, low, span, keys = (
            np.require(a, requirements=["C", "W"]) for a in (X, self.low, self.span, self.keys)
        )
        return activate(X, low, span, tuple(self.layout), keys, self.spares, capacity)

    def _matrix(self, columns: NDArray, values: NDArray) -> csr_array:
        starts = np.arange(0, columns.size + 1, self.layers, dtype=np.int32)
        return csr_array((values.ravel(), columns.ravel(), starts), shape=(len(columns), self.size))


def as_inputs(X: ArrayLike) -> NDArray[np.float64]:
    """A (rows, inputs) array of floats."""
    try:
        inputs = np.asarray(X, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            "`X` must hold numbers. Give text columns as codes, and list them in `categorical`."
        ) from error
    if inputs.ndim not in (1, 2):
        raise ValueError(f"`X` must be shaped (rows, inputs), not {inputs.shape}.")
    return inputs[:, None] if inputs.ndim == 1 else inputs


def _range(column: NDArray, row_weights: NDArray | None) -> tuple[float, float]:
    """Start and length of a column's range, without the far outliers that would crowd the rest."""
    low, high = np.fmin.reduce(column), np.fmax.reduce(column)
    if np.isinf(low) or np.isinf(high):
        raise ValueError("`X` holds infinite values. Use NaN for a gap.")
    if not low < high:
        return np.nan_to_num(low), 0.0
    rows = spread_rows(len(column), QUANTILE_ROWS)
    rows = rows[~np.isnan(column[rows])]
    if len(rows):
        weights = None if row_weights is None else row_weights[rows]
        lower, upper = np.quantile(column[rows], [0.05, 0.95], weights=weights, method="inverted_cdf")
        if lower < upper:
            low, high = max(low, 2 * lower - upper), min(high, 2 * upper - lower)
    return low, high - low


def spread_rows(rows: int, most: int) -> NDArray[np.int64]:
    """All rows, or a fixed sample of them that no periodic order can bias."""
    if rows <= most:
        return np.arange(rows)
    edges = np.arange(most + 1) * rows // most
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def _subsets(used: list[int], tiles: list[int], layers: int | None) -> tuple[tuple[int, ...], ...]:
    """Which inputs are tiled together, by ``layers`` layers of flat tiles or, with None, by splines."""
    if len(used) <= ALWAYS_TOGETHER:
        return (tuple(used),)
    for order in (len(used), 2) if layers else (2,):
        if (layers or 3**order) * comb(len(used), order) <= (MAX_LAYERS if layers else SMOOTH_LAYERS):
            subsets = tuple(combinations(used, order))
            sizes = (prod(tiles[i] + (0 if layers else 2) for i in subset) for subset in subsets)
            if (layers or 1) * sum(sizes) <= TILE_BUDGET:
                return subsets
    return tuple((i,) for i in used)
