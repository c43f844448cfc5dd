"""The Bayesian CMAC (Monteith et al. 2011, section IV)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.graph import Variable
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.random.type import RandomType

from bmc_ppl.models._core import (
    check_row_weights,
    dimension_names,
    is_labelled,
    is_random,
    like_inputs,
    per_row,
    plain,
    typical_values,
    weighted,
)

from .lookup_op import activations
from .sum_op import TileSum
from .tiling import Tiling, as_inputs, spread_rows


def bcmac(
    name: str,
    X: Any,
    y: Any = None,
    *,
    layers: int | None = None,
    tiles: int | Sequence[int] | Tiling | None = None,
    categorical: Sequence[int] = (),
    mean: Any = None,
    scale: Any = None,
    sigma: Any = None,
    row_weights: Any = None,
    dims: str | Sequence[str] | None = None,
) -> Any:
    """Add a smooth function of the inputs: a weighted sum over the tiles that a row falls in.

    The model is ``f = mean + H w`` with ``w ~ Normal(0, scale)`` and, if ``y`` is given,
    ``y ~ Normal(f, sigma)``. Without ``y`` it is a latent term for any likelihood.

    It adds ``{name}_weights`` (dimension ``{name}_tile``), ``{name}_scale`` and the data ``{name}_X``;
    with ``y`` also ``{name}_sigma``, ``{name}_observed`` and the data ``{name}_y``. To predict, set
    ``{name}_X`` to new rows. The tiles stay those of the first ``X``, and a row in any other gets a
    spare weight. ``pm.set_data`` refuses NaN, so give it gaps as ``np.inf``.

    Parameters
    ----------
    name
        The prefix of all variables and dimensions.
    X
        Numbers, shaped (rows, inputs) or (rows,), with NaN for gaps. Or your own data variable, or
        an expression of such, which then takes the place of ``{name}_X``.
    y
        Targets, shaped (rows,). Like ``row_weights``, they may be your own data variable.
    layers, tiles
        By default the tiles are quadratic B-splines, more of them for more rows. Giving a number for either
        lays the paper's flat tiles, as `Tiling.from_data` does. ``tiles`` may also be a `Tiling`, such as a
        regressor's ``tiling_`` or ``Tiling.from_data(X, tiles=20, smooth=True)``.
    categorical
        Positions of the inputs whose values are codes.
    mean
        The function's prior mean. Default: the mean of ``y``, or 0.
    scale
        The weights' prior standard deviation: one value, or one for each of the tiling's grids.
        Default: half-normal, with the scale that gives ``f`` the spread of ``y``, or of 1.
    sigma
        The noise's standard deviation: one value, or one for each row. Default: half-normal, with
        the spread of ``y``. Like ``mean`` and ``scale``, it may be your own variable.
    row_weights
        How many times each row counts.
    dims
        The name of the rows' dimension. Default: that of your own ``X`` or ``y``, if it has one.

    Returns
    -------
    TensorVariable
        ``f`` at each row. Wrap it in ``pm.Deterministic`` to keep it in the trace. If any argument is from
        ``pymc.dims``, so is ``f``.

    Examples
    --------
    >>> x = np.linspace(0, 6, 200)
    >>> counts = np.random.default_rng(0).poisson(np.exp(1 + np.sin(x)))
    >>> with pm.Model() as model:
    ...     f = bcmac("f", x, mean=pm.Normal("intercept"))
    ...     _ = pm.Poisson("counts", pm.math.exp(f), observed=counts, shape=f.shape)
    >>> [variable.name for variable in model.free_RVs]
    ['intercept', 'f_scale', 'f_weights']
    """
    model = pm.modelcontext(None)
    given = {"X": X, "y": y, "mean": mean, "scale": scale, "sigma": sigma, "row_weights": row_weights}
    row = _row_dimension(dims, given)
    arguments = {key: plain(key, value, (row, ...)) for key, value in given.items()}
    X, y, mean, scale, sigma, row_weights = arguments.values()
    _check_arguments(arguments, isinstance(tiles, Tiling))
    if isinstance(tiles, Tiling) and (layers is not None or len(categorical)):
        raise ValueError("`layers` and `categorical` are not used with a `Tiling`, which has its own.")
    shown, target, counts = typical_values(X, y, row_weights)
    inputs = as_inputs(shown)
    if not isinstance(X, Variable) and np.isinf(inputs).any():
        raise ValueError("`X` holds infinite values. Use NaN for a gap.")
    inputs = np.where(np.isinf(inputs), np.nan, inputs)
    counts = None if counts is None else check_row_weights(counts, len(inputs))
    if counts is not None and not counts.any():
        raise ValueError("`row_weights` must not be all zero.")
    target = None if target is None else per_row("y", target, len(inputs))
    centre, spread = (0.0, 1.0) if target is None else _moments(target, counts)
    tiling = _lay_tiles(inputs, layers, tiles, categorical, counts)
    _check_shapes(arguments, len(inputs), len(tiling.grids))
    if row in model.dim_lengths and (length := typical_values(model.dim_lengths[row])[0]) != len(inputs):
        raise ValueError(f"The dimension {row!r} has the length {length}, but `X` has {len(inputs)} rows.")

    def data(key: str, values: NDArray) -> Any:
        if isinstance(arguments[key], Variable):
            return arguments[key]
        labels = row and (row, model.name_for(f"{name}_input"))[: values.ndim]
        return pm.Data(f"{name}_{key}", values, dims=labels)

    X = data("X", np.where(np.isnan(inputs), np.inf, inputs).reshape(np.shape(shown)).copy(order="C"))
    if scale is None:
        scale = pm.HalfNormal(f"{name}_scale", spread / _typical_length(tiling, inputs))
    scale = pt.as_tensor(_numbers(scale))
    tile = model.name_for(f"{name}_tile")
    model.add_coord(tile, np.arange(tiling.size))
    w = pm.Normal(f"{name}_weights", 0.0, scale[tiling.weight_grids] if scale.ndim else scale, dims=tile)
    f = TileSum()(w, *activations(tiling, X), tiling.size).astype(w.dtype)
    f = f + _numbers(centre if mean is None else mean)
    if target is not None:
        noise = pm.HalfNormal(f"{name}_sigma", spread) if sigma is None else _numbers(sigma)
        likelihood = pm.Normal.dist(f, noise, shape=X.shape[:1])
        if counts is not None:
            likelihood = weighted(likelihood, data("row_weights", counts))
        observed = pt.cast(data("y", target), likelihood.dtype)
        model.register_rv(likelihood, f"{name}_observed", observed=observed, dims=row)
    return like_inputs(f, (row or "",), *given.values())


def _row_dimension(dims: str | Sequence[str] | None, given: dict[str, Any]) -> str | None:
    if dims is not None:
        names = [dims] if isinstance(dims, str) else list(dims)
        if len(names) != 1:
            raise ValueError(f"`dims` must name one dimension, the rows', not {dims!r}.")
    else:
        sources = (given[key] for key in ("y", "row_weights", "X", "mean", "sigma"))
        names = [
            n for value in sources if isinstance(value, Variable) for n in dimension_names(value)[:1] if n
        ]
    for key, value in given.items():
        if is_labelled(value) and not names:
            raise ValueError(f"`{key}` is from `pymc.dims`, so the rows need a name too. Give it as `dims`.")
        if is_labelled(value) and key != "scale" and value.dims and names[0] not in value.dims:
            raise ValueError(f"`{key}` has the dimensions {value.dims}, but the rows' is {names[0]!r}.")
    return names[0] if names else None


def _check_arguments(arguments: dict[str, Any], has_tiling: bool) -> None:
    if arguments["y"] is None and not (arguments["sigma"] is None and arguments["row_weights"] is None):
        raise ValueError("`sigma` and `row_weights` belong to the likelihood, so they need `y`.")
    for key in ("scale", "sigma"):
        value = arguments[key]
        if not (value is None or isinstance(value, Variable) or np.all(np.asarray(value) > 0)):
            raise ValueError(f"`{key}` must be positive, not {value!r}.")
    for key in ("X", "y", "row_weights"):
        if is_random(value := arguments[key]):
            raise ValueError(
                f"`{key}` depends on a random variable, but must be data: "
                + (
                    "finding a row's tiles has no gradient."
                    if key == "X"
                    else "write that likelihood on `f`."
                )
            )
        roots = graph_inputs([value]) if isinstance(value, Variable) else ()
        if any(isinstance(root.type, RandomType) for root in roots) and not (key == "X" and has_tiling):
            raise ValueError(
                f"`{key}` is a minibatch. Lay the tiles over all rows with `tiles=Tiling.from_data(X, "
                "smooth=True)`, leave out `y`, and write the likelihood on `f` with its `total_size`."
            )


def _check_shapes(arguments: dict[str, Any], rows: int, grids: int) -> None:
    for key, length, unit in (("mean", rows, "rows"), ("sigma", rows, "rows"), ("scale", grids, "grids")):
        value = arguments[key]
        shape = value.type.shape if isinstance(value, Variable) else np.shape(value)
        if shape not in ((), (None,), (length,)) and (key == "scale" or shape != (1,)):
            raise ValueError(
                f"`{key}` must be one value, or one for each of {length} {unit}; got the shape {shape}."
            )


def _lay_tiles(
    inputs: NDArray, layers: int | None, tiles: Any, categorical: Sequence[int], counts: NDArray | None
) -> Tiling:
    if not isinstance(tiles, Tiling):
        counted = slice(None) if counts is None else counts > 0
        weights = None if counts is None else counts[counted]
        smooth = tiles is None and layers is None
        layers = 5 if layers is None else layers
        tiles = Tiling.over(inputs[counted], layers, tiles, categorical, weights, smooth=smooth)
    for batch in tiles.batches(len(inputs)):
        tiles = tiles.visit(inputs[batch])[0]
    return tiles


def _typical_length(tiling: Tiling, inputs: NDArray) -> float:
    """The function's prior standard deviation if the weights' is 1."""
    _, values = tiling.activations(
        inputs[spread_rows(len(inputs), 1000)] if len(inputs) else tiling.low[None]
    )
    return float(np.sqrt((values**2).sum(axis=1).mean()))


def _numbers(value: Any) -> Any:
    return value if isinstance(value, Variable) else np.asarray(value, dtype=pytensor.config.floatX)


def _moments(y: NDArray, counts: NDArray | None) -> tuple[float, float]:
    centre = np.average(y, weights=counts)
    return centre, np.sqrt(np.average((y - centre) ** 2, weights=counts)) or 1.0
