"""Bayesian model combination: Dirichlet weights over members, learnt from held-out predictions."""

from collections.abc import Mapping, Sequence
from typing import Any

from pytensor.graph import Variable

from bmc_ppl.models._core import like_inputs, plain

from .arguments import read_arguments
from .class_pools import CLASS_POOLS
from .noise_pools import NOISE_POOLS
from .observation import add_dimensions, observe_pool
from .pools import DensityPool, Pool, PoolOptions
from .predictions import Kind
from .prior import check_concentration, dirichlet_weights
from .quantile_pool import QuantilePool, check_levels
from .varying import as_varying


def combination(
    name: str,
    predictions: Any,
    y: Any = None,
    *,
    pool: str = "linear",
    noise: str | None = None,
    levels: Any = None,
    concentration: Any = 1.0,
    sharpness: Any = None,
    offset_scale: Any = 0.0,
    slope_scale: Any = 0.0,
    noise_trend: Any = 0.0,
    spread_scale: Any = None,
    loss_scale: Any = None,
    row_weights: Any = None,
    mask: Any = None,
    members: Sequence[Any] | None = None,
    varying: Any = None,
    dims: str | Sequence[str | None] | None = None,
) -> Any:
    """Add weights over members, and the likelihood of their pooled predictions, to the current model.

    This is equation 4 of Monteith et al. (2011) over the whole simplex, scored by the pool's
    probability of each outcome where the paper counts correct rows.

    Every array or number below, but for ``levels``, ``members`` and ``varying``, may be your own variable or
    expression, from ``pymc`` or ``pymc.dims``. It is then used as it is, and no data is added for it.
    Predictions that depend on your unknowns are learnt together with the weights.

    Parameters
    ----------
    name
        Of the weights. Everything else is named from it: the observed ``{name}_observed``, and the data
        ``{name}_log_density``, ``_probabilities``, ``_means`` or ``_quantiles``, ``_y``, ``_mask`` and
        ``_row_weights``.
    predictions
        For rows that the members did not train on: (rows, members) log densities;
        (rows, members, classes) probabilities, with ``y``; (rows, members) means, with ``y`` and
        ``noise``; or (rows, members, levels) quantiles, with ``y`` and ``levels``.
        A data frame's columns name the members. In a DataArray, such as an estimator's
        ``held_out_``, the coordinates ``observed`` and ``row_weight`` stand for ``y`` and
        ``row_weights``, and NaN stands for ``mask``.
    y
        Each row's outcome: a class's position, or its label if the class axis is labelled; or a number.
    pool
        ``"linear"``, or for class probabilities ``"sharpened"`` or ``"geometric"``.
    noise
        ``"normal"`` or ``"student"``, around the weighted mean of predicted means.
    levels
        The increasing probabilities of predicted quantiles. The pool averages the quantiles, and is scored by
        its pinball loss.
    concentration
        Of the Dirichlet prior: a number, one a member (in order or by name), or your own variable.
    sharpness
        Of the sharpened and geometric pools: a number or your own variable. Default: LogNormal(0, 0.5).
    offset_scale
        Prior scale of an offset to each class's logit in those two pools. 0 leaves them out.
    slope_scale
        Prior scale of the log of a slope that stretches the weighted mean about the outcome's median,
        which undoes shrinkage that the members share. 0 leaves it out.
    noise_trend
        Prior scale of the log noise scale's dependence on the mean. 0 keeps the noise constant.
    spread_scale
        Prior scale of the log of a factor that stretches pooled quantiles about their median. Default: 0.5.
        0 leaves it out.
    loss_scale
        What the pinball loss is divided by. By default it is set from the data, so that the posterior of the
        weights is as wide as their error if the rows are independent.
    row_weights
        How many times each row counts.
    mask
        (rows, members), True where a prediction counts. Each row's weights are renormalised over those.
    members
        The members' names.
    varying
        Covariates on which the weights depend, as a table or a `Varying`.
    dims
        The name of the member dimension, or the names of (rows, members) or (rows, members, classes).
        Default: those of your variables, or else ``{name}_row``, ``{name}_member`` and ``{name}_class``.

    Returns
    -------
    The weights, shaped (members,). With ``varying``, those of an average row. They are a ``pymc.dims``
    variable if any argument is one.

    Examples
    --------
    >>> import pymc as pm
    >>> log_density = [[-0.1, -1.6], [-2.3, -0.5], [-0.2, -1.2]]
    >>> with pm.Model() as model:
    ...     w = combination("w", log_density, members=["linear", "spline"])
    >>> model.coords["w_member"]
    ('linear', 'spline')
    """
    levels = None if levels is None else check_levels(levels)
    given = read_arguments(
        predictions, y, mask, row_weights, members, dims, means=noise is not None, levels=levels
    )
    rows, count = given.values.shape[:2]
    chosen = choose_pool(given.kind, pool, noise)
    prior = check_concentration(concentration, given.members or range(count))
    settings = {
        "sharpness": sharpness,
        "offset_scale": offset_scale,
        "slope_scale": slope_scale,
        "noise_trend": noise_trend,
        "spread_scale": spread_scale,
        "loss_scale": loss_scale,
    }
    options = PoolOptions(**{option: plain(option, value) for option, value in settings.items()})
    options.check(chosen)
    if any(
        isinstance(x, Variable) for x in (varying.values() if isinstance(varying, Mapping) else [varying])
    ):
        raise ValueError(
            "`varying` must hold values, not variables: its columns are encoded before they enter the model. "
            "For new rows, give `pm.set_data` the result of `Varying.data`."
        )
    varying = as_varying(varying)
    if varying is not None and count == 1:
        raise ValueError("`varying` needs at least two members.")
    if varying is not None and len(varying.table) != rows:
        raise ValueError(f"`varying` has {len(varying.table)} rows, but `predictions` has {rows}.")

    member = add_dimensions(name, given)[1]
    weights = dirichlet_weights(name, prior, count, member)
    observe_pool(name, given, chosen, weights, member, options, varying)
    return like_inputs(
        weights, [member], predictions, y, mask, row_weights, concentration, *settings.values()
    )


def choose_pool(kind: Kind, pool: str = "linear", noise: str | None = None) -> Pool:
    if pool not in CLASS_POOLS:
        raise ValueError(f"`pool` must be one of {list(CLASS_POOLS)}, not {pool!r}.")
    if kind == "probabilities":
        return CLASS_POOLS[pool]
    if pool != "linear":
        raise ValueError(f"`pool={pool!r}` renormalises over classes, so it needs class probabilities.")
    if kind == "quantiles":
        return QuantilePool()
    if noise is None:
        return DensityPool()
    if noise not in NOISE_POOLS:
        raise ValueError(f"`noise` must be one of {list(NOISE_POOLS)}, not {noise!r}.")
    return NOISE_POOLS[noise]
