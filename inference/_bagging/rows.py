"""Find the rows of a model's likelihood, or say why that cannot be done without guessing."""

from collections.abc import Collection

import numpy as np
import pymc as pm
from pymc.pytensorf import find_rng_nodes
from pytensor.tensor import TensorVariable

from bmc_ppl.inference._core import current_value, parents
from bmc_ppl.models._core import unweighted

from .schemes import Counts


def row_axes(model: pm.Model, dim: str | int | None, fixed: Collection[str]) -> tuple[dict[str, int], int]:
    """The row axis of each observed variable to be resampled, by name, and the number of rows."""
    if unknown := set(fixed) - {term.name for term in model.observed_RVs + model.potentials}:
        raise ValueError(f"`fixed` names {sorted(unknown)}, which are not observed variables or potentials.")
    if potentials := [term.name for term in model.potentials if term.name not in fixed]:
        raise ValueError(
            f"A likelihood may hide in the Potential {potentials[0]!r}, where its rows cannot be resampled. "
            "Write it as an observed variable (`pm.CustomDist` takes any log density) or, if it is part of "
            f"the prior, pass `fixed={potentials}`."
        )
    observed = [rv for rv in model.observed_RVs if rv.name not in fixed]
    if not observed:
        raise ValueError("The model has no observed variable, so there are no rows to resample.")
    shapes = {rv.name: _terms_shape(model, rv, alone=len(observed) == 1) for rv in observed}
    dims = {name: model.named_vars_to_dims.get(name, ())[: len(shape)] for name, shape in shapes.items()}
    if dim is None:
        dim = _evident_dim(shapes, dims)
    axes = {name: _axis(name, dim, shapes[name], dims[name]) for name in shapes}
    lengths = {name: shapes[name][axis] for name, axis in axes.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(
            f"The observed variables have different numbers of rows, {lengths}, so they cannot share counts. "
            "Leave some as they are with `fixed=`, or join them into one variable."
        )
    return axes, lengths[observed[0].name]


def own_weights(model: pm.Model, axes: dict[str, int], rows: int) -> tuple[dict[str, list[int]], Counts]:
    """Which of each variable's `unweighted` factors are numbers of rows, by place, and their product.

    A factor that is inferred, or that varies within a row, only multiplies the log likelihood.
    """
    places: dict[str, list[int]] = {name: [] for name in axes}
    weights = {name: np.ones(rows) for name in axes}
    for name, axis in axes.items():
        later_axes = model[name].ndim - model[name].owner.op.ndim_supp - axis - 1
        for place, factor in enumerate(unweighted(model[name])[1]):
            if not parents(model, [factor]):
                value = current_value(factor)
                if value.size == rows and value.shape[-1 - later_axes :] == (rows, *[1] * later_axes):
                    places[name].append(place)
                    weights[name] *= value.ravel()
    first, *others = axes
    if different := [name for name in others if not np.array_equal(weights[name], weights[first])]:
        raise ValueError(
            f"{first!r} and {different[0]!r} give their rows different weights, so they do not have the same "
            "rows to resample. Give both the same `row_weights`, or leave one as it is with `fixed=`."
        )
    return places, weights[first]


def _terms_shape(model: pm.Model, rv: TensorVariable, alone: bool) -> tuple[int, ...]:
    """The shape of the pointwise log likelihood."""
    (inner, _), value = unweighted(rv), model.rvs_to_values[rv]
    support = getattr(inner.owner.op, "ndim_supp", None)
    if support is None or not isinstance(rv, TensorVariable) or find_rng_nodes([value]):
        raise ValueError(
            f"{rv.name!r} is not an ordinary distribution observed on all its rows (it may be a minibatch, "
            "an expression or a `pymc.dims` variable), so it cannot be resampled."
        )
    # PyMC flattens a variable with missing values, drops those and renames the rest.
    whole = rv.name.removesuffix("_observed")
    if f"{whole}_unobserved" in model.named_vars and not (alone and model[whole].ndim == 1 and not support):
        raise ValueError(
            f"{whole!r} has missing values, and imputation loses track of its rows. Drop the incomplete "
            f"rows, or leave it as it is with `fixed=[{rv.name!r}]`."
        )
    shape = current_value(value).shape[: rv.ndim - support]
    terms = pm.logp(rv, value, warn_rvs=False)
    if (
        not shape
        or terms.ndim != len(shape)
        or any(static not in (None, length) for static, length in zip(terms.type.shape, shape, strict=True))
    ):
        raise ValueError(
            f"The likelihood of {rv.name!r} has no per-row terms to resample, as happens with a time series, "
            "a marginal Gaussian process or a log density that is already summed. Write it with one term a "
            f"row (for a series, regress on its lags and use `block=`), or pass `fixed=[{rv.name!r}]`."
        )
    return shape


def _evident_dim(shapes: dict[str, tuple[int, ...]], dims: dict[str, tuple[str, ...]]) -> str | int:
    if len(shapes) == 1:
        [shape] = shapes.values()
        long = [axis for axis, length in enumerate(shape) if length != 1]
        if len(long) <= 1:
            return long[0] if long else 0
    else:
        shared = set.intersection(*(set(names) for names in dims.values()))
        if len(shared) == 1 and any(len(shape) == 1 for shape in shapes.values()):
            return shared.pop()
    found = ", ".join(f"{name!r} {dims[name] or shape}" for name, shape in shapes.items())
    raise ValueError(
        f"The row dimension is ambiguous among {found}. Pass `dim=`, the name or the axis of the rows that "
        "every observed variable shares, and name any that do not share them in `fixed=`."
    )


def _axis(name: str, dim: str | int, shape: tuple[int, ...], dims: tuple[str, ...]) -> int:
    if isinstance(dim, str) and dim in dims:
        return dims.index(dim)
    if not isinstance(dim, str) and dim in range(len(shape)):
        return int(dim)
    raise ValueError(
        f"The likelihood of {name!r} has terms along {dims or list(range(len(shape)))}, not along {dim!r}. "
        f"Choose another `dim`, or leave it as it is with `fixed=[{name!r}]`."
    )
