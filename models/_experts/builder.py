"""Experts that specialise in regions of the inputs (Jacobs et al. 1991; Monteith et al. 2011, section V)."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import floatX

from bmc_ppl.models._bcmac import Tiling, activations, spread_rows
from bmc_ppl.models._combination import Varying, check_concentration, dirichlet_weights
from bmc_ppl.models._core import (
    check_dimension,
    labelled_dimension,
    like_inputs,
    precomputed,
    typical_values,
    weighted,
)

from .arguments import Arguments, read_dimensions
from .basis import Basis
from .distribution import Curves, Line, mixture
from .result import Experts

DEFAULT_COUNT, MAX_COUNT = 5, 50
# The priors, in standard units of the inputs and the outcome. Scales and the noise are log-normal.
GATE_SD, LINE_SD, SCALE_SD = 8.0, 1.5, 1.5
SIGMA_MU, SIGMA_SD = -1.5, 1.0
LANDMARKS = 100


def experts(
    name: str,
    X: Any,
    y: Any,
    *,
    count: int | None = None,
    kind: str = "bcmac",
    tiles: int | Sequence[int] | Tiling | None = None,
    concentration: Any = 0.2,
    offset: Any = 0.0,
    row_weights: Any = None,
    dims: str | Sequence[str | None] | None = None,
) -> Experts:
    """Add a mixture of regressions, each with its own curve and noise, under weights that vary with ``X``.

    The model is ``y ~ sum_k weight_k(x) Normal(curve_k(x), sigma_k)``, where the weights are a softmax of
    lines in ``x``. So the outcome may have several modes, and its noise may change with the inputs.

    It adds the observed ``{name}_observed`` and the data ``{name}_X`` and ``{name}_y``. To predict, set
    ``{name}_X`` to new rows, with ``np.inf`` for a gap; to score them, set ``{name}_y`` too. The free
    variables are ``{name}_weights``, ``_gate``, ``_line``, ``_sigma``, ``_scale`` and ``_tiles``. Experts
    trade labels, so R-hat of those means nothing: ``inference.sample`` judges the chains on predictions.

    Parameters
    ----------
    name
        The prefix of all variables and dimensions.
    X
        Numbers in any units, shaped (rows, inputs) or (rows,), with NaN for gaps.
    y
        Outcomes, shaped (rows,). Like ``X`` and ``row_weights``, they may be your own data variable, from
        ``pymc`` or ``pymc.dims``, which then takes the place of ours.
    count
        The most experts that may be used. Default: 5, or the length of the experts' dimension.
    kind
        ``"bcmac"`` for a line plus a Bayesian CMAC, or ``"linear"`` for the line alone.
    tiles
        Default: smooth grids at several resolutions, each with a learnt scale. Otherwise as in `bcmac`.
    concentration
        Of the Dirichlet prior on the weights, as in `combination`. Under 1 it empties the spare experts.
    offset
        Added to every curve: a number, one for each row, or an expression of your own variables.
    row_weights
        How many times each row counts.
    dims
        The name of the rows' dimension, or the names of (rows, experts). Default: that of your own
        variables, or else ``{name}_row`` and ``{name}_expert``.

    Returns
    -------
    An object with the tensors ``weights`` and ``curves``, shaped (rows, experts), and ``mean``. Its method
    ``by_expert(trace, X=None, draws=500)`` gives draws of each expert's ``weight``, ``curve`` and ``sigma``,
    relabelled so that they can be averaged.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x = rng.random(100)
    >>> with pm.Model() as model:
    ...     f = experts("f", x, rng.choice([-1, 1], 100) * x + rng.normal(0, 0.05, 100), kind="linear")
    >>> [variable.name for variable in model.free_RVs]
    ['f_weights', 'f_gate', 'f_line', 'f_sigma']
    """
    model = pm.modelcontext(None)
    if kind not in ("bcmac", "linear"):
        raise ValueError(f"`kind` must be 'bcmac' or 'linear', not {kind!r}.")
    if kind == "linear" and tiles is not None:
        raise ValueError("Linear experts have no `tiles`.")
    arguments = {"X": X, "y": y, "offset": offset, "row_weights": row_weights}
    row, expert = read_dimensions(name, dims, arguments)
    given = Arguments.read(arguments, row)
    count = _count(count, expert)
    check_dimension(model, row, None, len(given.y))
    prior = check_concentration(concentration, model.coords.get(expert) or range(count))
    basis = Basis.learn(given.X, given.row_weights, kind == "linear", tiles)
    centre, spread = given.moments()

    def dimension(suffix: str, labels: list[Any] | None, length: int) -> str:
        return labelled_dimension(model, model.name_for(f"{name}_{suffix}"), labels, length)

    if row not in model.coords:
        model.add_coord(row, length=len(given.y))
    labelled_dimension(model, expert, None, count)
    labels = [str(label) for label in given.columns or range(given.X.shape[1])]
    each_input = dimension("input", labels, len(labels))
    term = dimension("term", ["intercept", *labels], 1 + len(labels))
    data = given.variable(name, "X", (row, each_input))
    data = pt.cast(data[:, None] if data.ndim == 1 else data, "floatX")
    inputs = basis.standardised(pt, data)

    middle = dirichlet_weights(f"{name}_weights", prior, count, expert)
    gate = pm.ZeroSumNormal(f"{name}_gate", GATE_SD, shape=(len(labels), count), dims=(each_input, expert))
    weights = Varying.row_weights(pt, middle, [precomputed(basis.gate_inputs(pt, inputs))], [gate])
    shift = (
        given.variable(name, "offset", (row,))
        if given.offset.ndim or "offset" in given.symbolic
        else given.offset
    )
    curves = Curves(
        pt.cast(centre + shift, "floatX"),
        pt.constant(floatX(spread)),
        inputs,
        Line(f"{name}_line", 0.0, LINE_SD, dims=(term, expert)),
        pm.LogNormal(f"{name}_sigma", np.log(spread) + SIGMA_MU, SIGMA_SD, dims=expert),
    )
    if (tiling := basis.tiling) is not None:
        grid, tile = dimension("grid", None, len(tiling.grids)), dimension("tile", None, tiling.size)
        columns, values = activations(tiling, data)
        curves = curves._replace(
            columns=columns,
            values=values,
            tile_grids=pt.constant(tiling.weight_grids),
            scale=pm.LogNormal(f"{name}_scale", basis.log_scales()[:, None], SCALE_SD, dims=(grid, expert)),
            tiles=pm.Normal(f"{name}_tiles", shape=(tiling.size, count), dims=(tile, expert)),
        )
    outcome = mixture(weights, curves)
    if given.row_weights is not None:
        # Not on the row dimension: predicting new rows does not need new row weights.
        outcome = weighted(outcome, given.variable(name, "row_weights", None))
    observed = pt.cast(given.variable(name, "y", (row,)), outcome.dtype)
    model.register_rv(outcome, f"{name}_observed", observed=observed, dims=(row,))

    means = curves.means()
    weights, means, mean = (
        like_inputs(tensor, (row, expert)[: tensor.ndim], *arguments.values(), concentration)
        for tensor in (weights, means, (weights * means).sum(axis=1))
    )
    landmarks = given.X[spread_rows(len(given.X), LANDMARKS)]
    known = model.name_for(name), data, given.columns, basis, (centre, spread), landmarks
    return Experts(weights, means, mean, *known)


def _count(count: Any, expert: str) -> int:
    model = pm.modelcontext(None)
    if count is None:
        count = int(typical_values(model.dim_lengths[expert])[0]) if expert in model.coords else DEFAULT_COUNT
    if not (isinstance(count, Integral) and 2 <= int(count) <= MAX_COUNT):
        raise ValueError(
            f"`count` must be a whole number from 2 to {MAX_COUNT}, not {count!r}. For one curve use `bcmac`."
        )
    check_dimension(model, expert, None, int(count))
    return int(count)
