"""Lee's Bayesian neural network: one hidden layer of logistic nodes."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray

from bmc_ppl.models._core import (
    check_row_weights,
    dimension_names,
    is_labelled,
    is_random,
    like_inputs,
    plain,
    typical_values,
    weighted,
)

from .checks import check_network, check_positive, finite, unbatched
from .function import NetworkFunction
from .scaling import input_scaling, target_scaling

STUDENT_NU = 4.0
# The variance's prior is worth one row whose error is a share of the target's spread: this number over the
# rows, within these limits. A network can pass through a few rows, so they cannot show that noise is small.
PRIOR_ERROR_ROWS = 9
PRIOR_ERROR_LIMITS = (0.03, 0.5)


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
    dims: str | Sequence[str] | None = None,
) -> Any:
    """Add a network with one hidden layer of logistic nodes (Lee, section 2) to the current model.

    With ``u`` a standardised row, ``f = mean(y) + sd(y) (b0 + sum_j b_j (logistic(g_j0 + g_j . u) - 1/2))``.
    Lee states no priors. Here ``g ~ Normal(0, hidden_scale)``, ``b0 ~ Normal(0, output_scale / 4)``,
    ``b_j ~ Normal(0, output_scale / sqrt(hidden))`` and the noise variance is
    ``InverseGamma(1/2, (e sd(y))^2 / 2)``, where ``e`` is ``9 / rows``, kept between 0.03 and 0.5.

    The scalings come from the data given here, and stay as they are under ``pm.set_data``. Outliers such
    as -9999 do not set them, and each input is clipped half its range beyond its lowest and highest values.

    Parameters
    ----------
    name
        Everything is named from it: the weights ``{name}_hidden`` and ``{name}_output``,
        ``{name}_variance``, the observed ``{name}_observed``, and the data ``{name}_x``, ``_y``,
        ``_row_weights``, ``_x_scaling`` and ``_y_scaling``.
    X
        (rows, inputs) or (rows,) finite numbers in any units, or any tensor or ``pymc.dims`` variable. One
        that depends on your own variables is scaled by its value at their initial point, and never clipped.
        A column that is constant there is taken to have a spread of 1.
    y
        (rows,) targets, as numbers or ``pm.Data``. Without them the network is a latent function of mean 0
        and a spread near 2.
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
        How many times each row counts, as numbers or a variable.
    dims
        The name of the row dimension, or those of the rows and the inputs. Default: your own variables', or
        ``{name}_row``.

    Returns
    -------
    The function at each row, without noise. Wrap it in ``pm.Deterministic`` to keep it in the trace. It is a
    ``pymc.dims`` variable if any argument was.

    Examples
    --------
    >>> x = np.linspace(0, 3, 40)
    >>> with pm.Model() as model:
    ...     curve = network("f", x, np.sin(x), hidden=5)
    >>> [rv.name for rv in model.free_RVs]
    ['f_hidden', 'f_output', 'f_variance']
    """
    model = pm.modelcontext(None)
    given = (X, y, sigma, row_weights, nu, hidden_scale, output_scale)
    row, column = _dimensions(model, name, dims, *given)
    X, y, row_weights = plain("X", X, (row, ...)), plain("y", y), plain("row_weights", row_weights)
    sigma, nu = plain("sigma", sigma), plain("nu", nu)
    hidden_scale, output_scale = plain("hidden_scale", hidden_scale), plain("output_scale", output_scale)
    if y is None and (noise != "normal" or sigma is not None or row_weights is not None):
        raise ValueError("`noise`, `sigma` and `row_weights` describe a likelihood, so they need `y`.")
    x, target, counts = _values(X, y, row_weights)
    table, counted = x.reshape(len(x), -1), counts > 0
    check_network(*table.shape, hidden, noise)
    check_positive("nu", nu, [()])
    if noise == "normal" and not (isinstance(nu, Real) and nu == STUDENT_NU):
        raise ValueError("`nu` is not used with normal noise. Give `noise='student'` too, or leave it out.")
    check_positive("sigma", sigma, [(), (len(x),)])
    check_positive("hidden_scale", hidden_scale, [()], most_axes=2)
    check_positive("output_scale", output_scale, [()])
    lengths = {row: len(x) if unbatched(X) is X else None, column: table.shape[1]}
    for dim, length in lengths.items():
        if (
            length
            and dim in model.dim_lengths
            and (own := typical_values(model.dim_lengths[dim])[0]) != length
        ):
            raise ValueError(f"The model's dimension {dim!r} has the length {own}, but `X` has {length}.")
    x_scaling, width = input_scaling(table[counted], counts[counted], is_random(X))
    y_scaling = np.array([0.0, 1.0])
    if target is not None:
        y_scaling = target_scaling(target[counted], counts[counted], robust=noise == "student")

    if row is not None and row not in model.dim_lengths:
        model.add_coord(row, length=len(x))
    node, term, unit = (model.name_for(f"{name}_{dim}") for dim in ("node", "term", "unit"))
    model.add_coords({node: range(1, hidden + 1), unit: range(hidden + 1), term: range(table.shape[1] + 1)})
    if not isinstance(X, pt.Variable):
        X = pm.Data(f"{name}_x", x, dims=(row, column)[: x.ndim])
    hidden_scale = 4 / width**0.25 if hidden_scale is None else hidden_scale
    output_scales = output_scale * np.array([1 / 4] + [hidden**-0.5] * hidden)
    curve = NetworkFunction()(
        X[:, None] if X.ndim == 1 else X,
        pm.Data(f"{name}_x_scaling", x_scaling),
        pm.Data(f"{name}_y_scaling", y_scaling),
        pm.Normal(f"{name}_hidden", np.zeros((hidden, table.shape[1] + 1)), hidden_scale, dims=(node, term)),
        pm.Normal(f"{name}_output", 0.0, output_scales, dims=unit),
    )
    if y is not None:
        if sigma is None:
            error = np.clip(PRIOR_ERROR_ROWS / counts.sum(), *PRIOR_ERROR_LIMITS) * y_scaling[1]
            sigma = pt.sqrt(pm.InverseGamma(f"{name}_variance", 0.5, error**2 / 2))
        outcome = (
            pm.Normal.dist(curve, sigma) if noise == "normal" else pm.StudentT.dist(nu, mu=curve, sigma=sigma)
        )
        if row_weights is not None:
            own = isinstance(row_weights, pt.Variable)
            outcome = weighted(outcome, row_weights if own else pm.Data(f"{name}_row_weights", counts))
        observed = y if isinstance(y, pt.Variable) else pm.Data(f"{name}_y", target, dims=row)
        model.register_rv(outcome, f"{name}_observed", observed=observed, dims=row and (row,))
    return like_inputs(curve, [row or ""], *given)


def _dimensions(model: pm.Model, name: str, dims: Any, X: Any, *others: Any) -> tuple[str | None, str]:
    """Of the rows and the inputs. The rows of an unlabelled tensor get none, which `set_data` would miss."""
    names = [dims] if isinstance(dims, str) else list(dims or ())
    if len(names) > 2:
        raise ValueError(f"`dims` names the rows, or the rows and the inputs, not {dims}.")
    own = dimension_names(X) if isinstance(X, pt.Variable) else ()
    per_row = [dimension_names(v)[0] for v in others[:3] if isinstance(v, pt.Variable) and v.type.ndim == 1]
    # Only a `pymc.dims` variable can have its rows second.
    known = [*names[:1], *(per_row if is_labelled(X) else ()), *own[:1], *per_row]
    row = next(filter(None, known), None)
    for value in (X, *others[:3]):
        if is_labelled(value) and value.dims and row not in value.dims:
            raise ValueError(f"The rows are along {row!r}, but an argument has the dimensions {value.dims}.")
    if row is None and (not isinstance(X, pt.Variable) or any(map(is_labelled, others))):
        row = model.name_for(f"{name}_row")
    return row, names[1] if len(names) == 2 else model.name_for(f"{name}_input")


def _values(X: Any, y: Any, row_weights: Any) -> tuple[NDArray, NDArray | None, NDArray]:
    """The inputs, the targets and the rows' weights, as checked arrays."""
    if is_random(y):
        raise ValueError(
            "`y` depends on a random variable, so it cannot be observed. Leave it out, and use the network's "
            "value in a term of your own."
        )
    if y is not None and any(unbatched(value) is not value for value in (X, y, row_weights)):
        raise ValueError(
            "A `pm.Minibatch` needs a likelihood with `total_size`. Leave out `y`, and write that yourself."
        )
    x, y, row_weights = typical_values(unbatched(X), y, row_weights)
    x = finite("X", x)
    if x.ndim not in (1, 2) or not x.size:
        raise ValueError(f"`X` must be (rows, inputs) or (rows,), and not empty; got the shape {x.shape}.")
    target = None if y is None else finite("y", y)
    if target is not None and target.shape != (len(x),):
        raise ValueError(f"`y` must have one value for each of {len(x)} rows; got the shape {target.shape}.")
    counts = np.ones(len(x)) if row_weights is None else check_row_weights(row_weights, len(x))
    if not counts.any():
        raise ValueError("`row_weights` is zero in every row.")
    return x, target, counts
