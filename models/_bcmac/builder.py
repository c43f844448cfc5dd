"""The Bayesian CMAC (Monteith et al. 2011, section IV)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike, NDArray
from pytensor.compile import SharedVariable
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from bmc_ppl.models._core import per_row, weighted

from .lookup_op import activations
from .tiling import Tiling, as_inputs


def bcmac(
    name: str,
    X: Any,
    y: ArrayLike | None = None,
    *,
    layers: int = 5,
    tiles: int | Sequence[int] | Tiling | None = None,
    categorical: Sequence[int] = (),
    mean: Any = None,
    scale: Any = None,
    sigma: Any = None,
    row_weights: ArrayLike | None = None,
) -> TensorVariable:
    """Add a function that is the sum of the weights of the tiles that a row falls in.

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
        Numbers, shaped (rows, inputs) or (rows,), with NaN for gaps. Or your own ``pm.Data``.
    y
        Targets, shaped (rows,).
    layers, tiles, categorical
        As in `Tiling.from_data`. ``tiles`` may be a `Tiling`, such as a regressor's ``tiling_``.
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

    Returns
    -------
    TensorVariable
        ``f`` at each row. Wrap it in ``pm.Deterministic`` to keep it in the trace.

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
    own_data = isinstance(X, SharedVariable)
    given = X.get_value() if own_data else X
    inputs = as_inputs(given)
    inputs = np.where(np.isinf(inputs), np.nan, inputs) if own_data else inputs
    if np.isinf(inputs).any():
        raise ValueError("`X` holds infinite values. Use NaN for a gap.")
    if y is None and not (sigma is None and row_weights is None):
        raise ValueError("`sigma` and `row_weights` belong to the likelihood, so they need `y`.")
    counts = None if row_weights is None else per_row("row_weights", row_weights, len(inputs))
    if counts is not None and ((counts < 0).any() or not counts.any()):
        raise ValueError("`row_weights` must not be negative, nor all zero.")
    target = None if y is None else per_row("y", y, len(inputs))
    centre, spread = (0.0, 1.0) if target is None else _moments(target, counts)
    for label, value in (("scale", scale), ("sigma", sigma)):
        if not (value is None or isinstance(value, Variable) or np.all(np.asarray(value) > 0)):
            raise ValueError(f"`{label}` must be positive, not {value!r}.")
    if not isinstance(tiles, Tiling):
        counted = slice(None) if counts is None else counts > 0
        weights = None if counts is None else counts[counted]
        tiles = Tiling.over(inputs[counted], layers, tiles, categorical, weights)
    tiling = tiles.visit(inputs)[0]
    if isinstance(scale, Sequence | np.ndarray) and np.shape(scale) not in ((), (len(tiling.grids),)):
        raise ValueError(f"`scale` must be one value, or one for each of {len(tiling.grids)} grids.")

    if not own_data:
        X = pm.Data(f"{name}_X", np.where(np.isnan(inputs), np.inf, inputs).reshape(np.shape(given)))
    if scale is None:
        scale = pm.HalfNormal(f"{name}_scale", spread / np.sqrt(tiling.layers))
    scale = pt.as_tensor(scale) if isinstance(scale, Variable) else pt.as_tensor(np.asarray(scale, float))
    tile = model.name_for(f"{name}_tile")
    model.add_coord(tile, np.arange(tiling.size))
    w = pm.Normal(f"{name}_weights", 0.0, scale[tiling.weight_grids] if scale.ndim else scale, dims=tile)
    columns, values = activations(tiling, X[:, None] if X.ndim == 1 else X)
    f = (w[columns] * values).sum(axis=1) + (centre if mean is None else mean)
    if target is not None:
        noise = pm.HalfNormal(f"{name}_sigma", spread) if sigma is None else sigma
        likelihood = pm.Normal.dist(f, noise, shape=X.shape[:1])
        if counts is not None:
            likelihood = weighted(likelihood, pm.Data(f"{name}_row_weights", counts))
        model.register_rv(likelihood, f"{name}_observed", observed=pm.Data(f"{name}_y", target))
    return f


def _moments(y: NDArray, counts: NDArray | None) -> tuple[float, float]:
    centre = np.average(y, weights=counts)
    return centre, np.sqrt(np.average((y - centre) ** 2, weights=counts)) or 1.0
