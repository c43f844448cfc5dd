"""Lee's Bayesian neural network: one hidden layer of logistic nodes."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.tensor import TensorVariable

from bmc_ppl.models._core import check_row_weights, weighted

NOISES = ("normal", "student")
STUDENT_NU = 4.0
MAX_NODES = 200
MAX_INPUTS = 2000
MAX_WEIGHTS = 50_000  # inputs x nodes; 4,000 draws of that many take 1.6 GB
MAX_ACTIVATIONS = 25_000_000  # rows x nodes; a chain's workspace takes about 56 bytes for each
# The variance's prior is worth one row whose error is this share of the target's spread.
PRIOR_ERROR = 0.03


class NetworkFunction(OpFromGraph):
    """The network's value at each row. Samplers know the network by this op.

    Its inputs are the rows, the inputs' and the target's scalings, and the hidden and output weights.
    """


def _network_function(*inputs: TensorVariable) -> TensorVariable:
    x, x_scaling, y_scaling, hidden, output = dummies = [variable.type() for variable in inputs]
    nodes = pt.sigmoid(hidden[:, 0] + ((x - x_scaling[0]) * x_scaling[1]) @ hidden[:, 1:].T) - 0.5
    curve = y_scaling[0] + y_scaling[1] * (output[0] + nodes @ output[1:])
    return NetworkFunction(dummies, [curve], inline=True)(*inputs)


def network(
    name: str,
    X: Any,
    y: Any = None,
    *,
    hidden: int = 12,
    noise: str = "normal",
    nu: Any = STUDENT_NU,
    sigma: Any = None,
    hidden_scale: Any = None,
    output_scale: Any = 4.0,
    row_weights: Any = None,
    dims: str | None = None,
) -> TensorVariable:
    """Add a network with one hidden layer of logistic nodes (Lee, section 2) to the current model.

    With ``u`` a standardised row, ``f = mean(y) + sd(y) (b0 + sum_j b_j (logistic(g_j0 + g_j . u) - 1/2))``.
    Lee states no priors. Here ``g ~ Normal(0, hidden_scale)``, ``b0 ~ Normal(0, output_scale / 4)``,
    ``b_j ~ Normal(0, output_scale / sqrt(hidden))`` and the noise variance is
    ``InverseGamma(1/2, (0.03 sd(y))^2 / 2)``. The scalings come from the data given here, and stay as they
    are under ``pm.set_data``.

    Parameters
    ----------
    name
        Everything is named from it: the weights ``{name}_hidden`` and ``{name}_output``,
        ``{name}_variance``, the observed ``{name}_observed``, and the data ``{name}_x``, ``_y``,
        ``_row_weights``, ``_x_scaling`` and ``_y_scaling``.
    X
        (rows, inputs) or (rows,) finite numbers, in any units, or your own ``pm.Data``.
    y
        (rows,) targets. Without them the network is a latent function of mean 0 and a spread near 2.
    hidden
        The number of hidden nodes.
    noise
        ``"normal"`` or ``"student"``.
    nu
        Student's degrees of freedom: a number or your own variable.
    sigma
        The noise scale, in the units of ``y``: a number, one a row, or your own variable. Default: learnt.
    hidden_scale, output_scale
        Numbers or your own variables. A larger ``hidden_scale`` allows sharper bends. Its default,
        ``4 / inputs^(1/4)``, falls because data in many dimensions cannot show fine detail.
    row_weights
        How many times each row counts.
    dims
        The name of the row dimension. Default: that of your ``pm.Data``, or ``{name}_row``.

    Returns
    -------
    The function at each row, without noise. Wrap it in ``pm.Deterministic`` to keep it in the trace.

    Examples
    --------
    >>> x = np.linspace(0, 3, 40)
    >>> with pm.Model() as model:
    ...     curve = network("f", x, np.sin(x), hidden=5)
    >>> [rv.name for rv in model.free_RVs]
    ['f_hidden', 'f_output', 'f_variance']
    """
    model = pm.modelcontext(None)
    x = _finite("X", X)
    if x.ndim not in (1, 2) or not x.size:
        raise ValueError(f"`X` must be (rows, inputs) or (rows,), and not empty; got the shape {x.shape}.")
    table = x.reshape(len(x), -1)
    check_network(*table.shape, hidden, noise)
    for option, value in {"nu": nu, "hidden_scale": hidden_scale, "output_scale": output_scale}.items():
        _check_positive(option, value, shapes=[()])
    _check_positive("sigma", sigma, shapes=[(), (len(x),)])
    if y is None and (noise != "normal" or sigma is not None or row_weights is not None):
        raise ValueError("`noise`, `sigma` and `row_weights` describe a likelihood, so they need `y`.")
    target = None if y is None else _finite("y", y)
    if target is not None and target.shape != (len(x),):
        raise ValueError(f"`y` must have one value for each of {len(x)} rows; got the shape {target.shape}.")
    counts = np.ones(len(x)) if row_weights is None else check_row_weights(row_weights, len(x))
    if not counts.any():
        raise ValueError("`row_weights` is zero in every row.")
    x_scaling, width = _input_scaling(table[counts > 0], counts[counts > 0])
    y_scaling = (
        np.array([0.0, 1.0]) if target is None else _target_scaling(target[counts > 0], counts[counts > 0])
    )

    if isinstance(X, pt.Variable):
        row = dims or model.named_vars_to_dims.get(X.name, [None])[0]
    else:
        row = dims or model.name_for(f"{name}_row")
    if row is not None and row not in model.dim_lengths:
        model.add_coord(row, length=len(x))
    node, term, unit, column = (model.name_for(f"{name}_{dim}") for dim in ("node", "term", "unit", "input"))
    model.add_coords({node: range(1, hidden + 1), unit: range(hidden + 1), term: range(table.shape[1] + 1)})
    if not isinstance(X, pt.Variable):
        X = pm.Data(f"{name}_x", x, dims=(row, column)[: x.ndim])
    shape = (hidden, table.shape[1] + 1)
    hidden_scale = 4 / width**0.25 if hidden_scale is None else hidden_scale
    output_scales = output_scale * np.array([1 / 4] + [hidden**-0.5] * hidden)
    curve = _network_function(
        X[:, None] if X.ndim == 1 else X,
        pm.Data(f"{name}_x_scaling", x_scaling),
        pm.Data(f"{name}_y_scaling", y_scaling),
        pm.Normal(f"{name}_hidden", np.zeros(shape), hidden_scale, dims=(node, term)),
        pm.Normal(f"{name}_output", 0.0, output_scales, dims=unit),
    )
    if y is None:
        return curve

    if sigma is None:
        sigma = pt.sqrt(pm.InverseGamma(f"{name}_variance", 0.5, (PRIOR_ERROR * y_scaling[1]) ** 2 / 2))
    outcome = (
        pm.Normal.dist(curve, sigma) if noise == "normal" else pm.StudentT.dist(nu, mu=curve, sigma=sigma)
    )
    if row_weights is not None:
        outcome = weighted(outcome, pm.Data(f"{name}_row_weights", counts))
    observed = y if isinstance(y, pt.Variable) else pm.Data(f"{name}_y", target, dims=row)
    model.register_rv(outcome, f"{name}_observed", observed=observed, dims=row and (row,))
    return curve


def check_network(rows: int, inputs: int, hidden: Any, noise: Any) -> None:
    if isinstance(hidden, bool) or not isinstance(hidden, int | np.integer) or not 1 <= hidden <= MAX_NODES:
        raise ValueError(f"`hidden` must be a whole number from 1 to {MAX_NODES}, not {hidden!r}.")
    if noise not in NOISES:
        raise ValueError(f"`noise` must be one of {list(NOISES)}, not {noise!r}.")
    if inputs > MAX_INPUTS:
        raise ValueError(f"`X` has {inputs:,} inputs, over the network's limit of {MAX_INPUTS:,}.")
    if inputs * hidden > MAX_WEIGHTS:
        raise ValueError(
            f"{inputs:,} inputs x {hidden} nodes is over the network's limit of {MAX_WEIGHTS:,}."
        )
    if rows * hidden > MAX_ACTIVATIONS:
        raise ValueError(
            f"{rows:,} rows x {hidden} nodes is over the network's limit of {MAX_ACTIVATIONS:,}."
        )


def _check_positive(name: str, value: Any, shapes: list[tuple[int, ...]]) -> None:
    if value is None or isinstance(value, pt.Variable):
        return
    if (array := _finite(name, value)).shape not in shapes:
        raise ValueError(f"`{name}` must have the shape {' or '.join(map(str, shapes))}, not {array.shape}.")
    if not (array > 0).all():
        raise ValueError(f"`{name}` must be positive, not {array.min()}.")


def _finite(name: str, values: Any) -> NDArray[np.float64]:
    if isinstance(values, SharedVariable):
        values = values.get_value()
    elif isinstance(values, pt.Variable):
        raise ValueError(
            f"`{name}` must be an array or a `pm.Data`, since its values set the network's scales."
        )
    try:
        array = np.asarray(
            np.ma.filled(values.astype(float), np.nan) if np.ma.isMA(values) else values, float
        )
    except (TypeError, ValueError) as error:
        raise ValueError(f"`{name}` must hold numbers only, with no gaps: {error}") from error
    if not np.isfinite(array).all():
        where = f" in row {np.argwhere(~np.isfinite(array))[0, 0]}" if array.ndim else ""
        raise ValueError(f"`{name}` is missing or infinite{where}.")
    return array


def _mean_and_spread(values: NDArray, counts: NDArray) -> tuple[NDArray, NDArray]:
    mean = np.average(values, axis=0, weights=counts)
    spread = np.sqrt(np.average((values - mean) ** 2, axis=0, weights=counts))
    return mean, np.where(np.ptp(values, axis=0) > 0, spread, 0.0)


def _target_scaling(y: NDArray, counts: NDArray) -> NDArray[np.float64]:
    mean, spread = _mean_and_spread(y, counts)
    return np.array([mean, spread or PRIOR_ERROR * abs(mean) or 1.0])


def _input_scaling(x: NDArray, counts: NDArray) -> tuple[NDArray[np.float64], float]:
    """Centres and factors that give the inputs a total variance of 1, and how many inputs they amount to.

    A constant column gets the factor 0. A two-valued one is scaled as if its values were equally common,
    so that a rare category does not become an extreme input.
    """
    mean, spread = _mean_and_spread(x, counts)
    low, high = x.min(axis=0), x.max(axis=0)
    unit = np.where(((x == low) | (x == high)).all(axis=0), (high - low) / 2, spread)
    factor = np.divide(1, unit, out=np.zeros_like(unit), where=unit > 0)
    width = max(1.0, float(((spread * factor) ** 2).sum()))
    return np.array([mean, factor / np.sqrt(width)]), width
